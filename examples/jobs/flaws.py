"""For each flaw: the kind of finding that it should be, and the function that is to blame."""

FLAWS = {
    "collate": ("data_loading", "decode_sample"),
    "starved": ("data_loading", "decode_sample"),
    "gc": ("garbage_collection", "free_memory"),
    "host": ("host_work", "compute_metrics"),
    "gil": ("gil", "watch_files"),
    "cpu": ("cpu_starved", ""),
    "sync": ("sync", "log_loss"),
    "recompile": ("compilation", ""),
}
