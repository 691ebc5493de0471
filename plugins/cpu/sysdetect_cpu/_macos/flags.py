"""Feature flags, in the spelling of Linux's /proc/cpuinfo. Those that Linux does not list are left out."""

from .answers import Answers

X86_KEYS = ("machdep.cpu.features", "machdep.cpu.leaf7_features", "machdep.cpu.extfeatures")

# fmt: off
_X86_SAME = (
    "ACPI ADX AES APIC AVX2 AVX512BW AVX512CD AVX512DQ AVX512F AVX512IFMA AVX512VBMI AVX512VL BMI1 BMI2 CID "
    "CLDEMOTE CLWB CMOV CX16 CX8 DE DTES64 ERMS EST F16C FMA FPU FXSR GFNI HLE INVPCID MCA MCE MMX MOVBE "
    "MOVDIRI MPX MSR MTRR OSPKE PAE PAT PBE PCID PCLMULQDQ PDCM PGE PKU POPCNT PSE PSE36 RDPID RDRAND RDSEED "
    "RDTSCP RTM SEP SGX SMAP SMEP SMX SS SSBD SSE SSE2 SSSE3 STIBP SYSCALL TM TM2 TSC UMIP VAES VME VMX "
    "VPCLMULQDQ WAITPKG XSAVE x2APIC"
)
_X86 = {word: word.lower() for word in _X86_SAME.split()} | {
    "1GBPAGE": "pdpe1gb", "ACAPMSR": "arch_capabilities", "AVX1.0": "avx", "AVX5124FMAPS": "avx512_4fmaps",
    "AVX5124VNNIW": "avx512_4vnniw", "AVX512BITALG": "avx512_bitalg", "AVX512VNNI": "avx512_vnni",
    "AVX512VPOPCNTDQ": "avx512_vpopcntdq", "CLFSH": "clflush", "CLFSOPT": "clflushopt", "DS": "dts",
    "DSCPL": "ds_cpl", "EM64T": "lm", "FSREPMOV": "fsrm", "HTT": "ht", "IBRS": "ibrs ibpb", "IPT": "intel_pt",
    "L1DF": "flush_l1d", "LAHF": "lahf_lm", "LZCNT": "abm", "MDCLEAR": "md_clear", "MON": "monitor",
    "MOVDIRI64B": "movdir64b", "PQE": "rdt_a", "PQM": "cqm", "PREFETCHW": "3dnowprefetch", "PSN": "pn",
    "RDWRFSGS": "fsgsbase", "SGXLC": "sgx_lc", "SHA": "sha_ni", "SSE3": "pni", "SSE4.1": "sse4_1",
    "SSE4.2": "sse4_2", "TPR": "xtpr", "TSCI": "constant_tsc nonstop_tsc", "TSCTMR": "tsc_deadline_timer",
    "TSC_THREAD_OFFSET": "tsc_adjust", "VMM": "hypervisor", "XD": "nx",
}
# Below hw.optional.arm. Linux's `mte` means MTE2, and its `sveb16b16` needs SVE, which no Mac has.
_ARM = {
    "AdvSIMD": "asimd", "FEAT_AES": "aes", "FEAT_AFP": "afp", "FEAT_BF16": "bf16", "FEAT_BTI": "bti",
    "FEAT_CRC32": "crc32", "FEAT_CSSC": "cssc", "FEAT_DIT": "dit", "FEAT_DPB": "dcpop", "FEAT_DPB2": "dcpodp",
    "FEAT_DotProd": "asimddp", "FEAT_EBF16": "ebf16", "FEAT_ECV": "ecv", "FEAT_FAMINMAX": "faminmax",
    "FEAT_FCMA": "fcma", "FEAT_FHM": "asimdfhm", "FEAT_FP16": "fphp asimdhp", "FEAT_FP8": "f8cvt",
    "FEAT_FPMR": "fpmr", "FEAT_FRINTTS": "frint", "FEAT_FlagM": "flagm", "FEAT_FlagM2": "flagm2",
    "FEAT_HBC": "hbc", "FEAT_I8MM": "i8mm", "FEAT_JSCVT": "jscvt", "FEAT_LRCPC": "lrcpc",
    "FEAT_LRCPC2": "ilrcpc", "FEAT_LSE": "atomics", "FEAT_LSE2": "uscat", "FEAT_LUT": "lut",
    "FEAT_MTE2": "mte", "FEAT_MTE3": "mte3", "FEAT_PAuth": "paca pacg", "FEAT_PMULL": "pmull",
    "FEAT_RDM": "asimdrdm", "FEAT_RPRES": "rpres", "FEAT_SB": "sb", "FEAT_SHA1": "sha1",
    "FEAT_SHA256": "sha2", "FEAT_SHA3": "sha3", "FEAT_SHA512": "sha512", "FEAT_SME": "sme",
    "FEAT_SME2": "sme2", "FEAT_SME2p1": "sme2p1", "FEAT_SME_B16B16": "smeb16b16",
    "FEAT_SME_F16F16": "smef16f16", "FEAT_SME_F64F64": "smef64f64", "FEAT_SME_F8F16": "smef8f16",
    "FEAT_SME_F8F32": "smef8f32", "FEAT_SME_I16I64": "smei16i64", "FEAT_SME_LUTv2": "smelutv2",
    "FEAT_SSBS": "ssbs", "FEAT_WFxT": "wfxt", "SME_B16F32": "smeb16f32", "SME_BI32I32": "smebi32i32",
    "SME_F16F32": "smef16f32", "SME_F32F32": "smef32f32", "SME_I16I32": "smei16i32", "SME_I8I32": "smei8i32",
}
# Below hw.optional. macOS 11 has only these.
_OLDER_ARM = {
    "AdvSIMD": "asimd", "armv8_1_atomics": "atomics", "armv8_2_fhm": "asimdfhm", "armv8_2_sha3": "sha3",
    "armv8_2_sha512": "sha512", "armv8_3_compnum": "fcma", "armv8_crc32": "crc32", "armv8_gpi": "pacg",
    "floatingpoint": "fp", "neon": "asimd", "neon_fp16": "fphp asimdhp",
}
# fmt: on
ARM_KEYS = {
    **{f"hw.optional.arm.{name}": flags for name, flags in _ARM.items()},
    **{f"hw.optional.{name}": flags for name, flags in _OLDER_ARM.items()},
}


def x86_flags(answers: Answers) -> tuple[str, ...] | None:
    words = (word for key in X86_KEYS for word in (answers.text(key) or "").split())
    return _sort_flags([_X86[word] for word in words if word in _X86])


def arm_flags(answers: Answers) -> tuple[str, ...] | None:
    return _sort_flags([flags for key, flags in ARM_KEYS.items() if answers.switch(key)])


def _sort_flags(groups: list[str]) -> tuple[str, ...] | None:
    return tuple(sorted({flag for group in groups for flag in group.split()})) or None
