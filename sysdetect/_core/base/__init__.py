"""What knows no hardware."""
