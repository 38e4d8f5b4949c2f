"""For each flaw: the kind of finding that it should be, and what that should name."""

ON_THE_HOST = {
    "collate": ("data_loading", "decode_sample"),
    "starved": ("data_loading", "decode_sample"),
    "gc": ("garbage_collection", "free_memory"),
    "host": ("host_work", "compute_metrics"),
    "gil": ("gil", "watch_files"),
    "cpu": ("cpu_starved", ""),
    "sync": ("sync", "planted.py"),
    "shapes": ("compilation", "cudnn_attention"),
    "recompile": ("compilation", ""),
}
IN_KERNELS = {
    "fp32": ("fp32_products", "gpt.py"),
    "odd": ("misaligned_shapes", "head"),
    "attention": ("unfused_attention", "blocks.*"),
    "optimizer": ("unfused_optimizer", "gpt.py"),
    "chains": ("unfused_chains", "blocks.*.activation"),
}
IN_MEMORY = {"leak": ("leak", "head"), "oom": ("out_of_memory", "blocks.*")}
FLAWS = ON_THE_HOST | IN_KERNELS | IN_MEMORY
