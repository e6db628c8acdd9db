"""The plugins of this repository, as far as the core must know them to say what to install."""

BUILT_IN = "core"
BUNDLED = (
    *("advisor", "archspecs", "ascend", "bottlenecks", "collectives", "compat", "dask", "diff"),
    *("export", "genesis", "html", "index", "inference", "jax", "kernel_library"),
    *("kernel_source", "mcp", "nsys", "perfmodels", "postmortem", "pytorch", "query"),
    *("record", "replay", "rocprof"),
)
PLUGIN_BY_SUFFIX = {".html": "html", ".xlsx": "export", ".parquet": "export", ".md": "advisor"}
PLUGIN_BY_COMMAND = {
    **{name: name for name in ("diff", "index", "mcp", "record", "replay")},
    **{"archs": "archspecs", "microbench": "archspecs", "skill": "advisor", "triage": "advisor"},
    **{"explain": "query", "sql": "query", "what-if": "bottlenecks", "model": "perfmodels"},
    **{"kernel-source": "kernel_source", "merge": "collectives", "split": "inference"},
    "swimlane": "ascend",
}


def install_hint(name: str) -> str:
    return (
        f"Install it from a tracelens checkout: pip install . plugins/{name} (from a git URL, use "
        f"#subdirectory=plugins/{name})"
    )
