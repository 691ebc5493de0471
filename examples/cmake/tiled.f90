! Transposes a matrix in tiles of which two fit the L1 cache. If its size is unknown, this does not compile.
program tiled
  use sysdetect, only: sysdetect_cpu_l1d_cache_size
  implicit none
  integer, parameter :: n = 1000, width = 8
  integer, parameter :: tile = int(sysdetect_cpu_l1d_cache_size / (2 * width * 8))
  double precision, allocatable :: from(:, :), to(:, :)
  integer :: top, left, bottom

  allocate (from(n, n), to(n, n), source=0d0)
  from(n, 2) = 1
  do top = 1, n, tile
    bottom = min(top + tile - 1, n)
    do left = 1, n, width
      to(top:bottom, left:left + width - 1) = transpose(from(left:left + width - 1, top:bottom))
    end do
  end do
  print '(a, i0, a)', 'tiles of ', tile, ' rows'
  if (to(2, n) < 1) error stop
end program tiled
