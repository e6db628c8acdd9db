"""What to do about each fault: in words, as a line of code, and what to watch for.

Hints such as `[PyTorch: …]` are kept or dropped by `Setting.worded`.
"""

from typing import NamedTuple

SETTING, EDIT, REWORK = EFFORTS = ("a setting", "a small edit", "a rework")


class Remedy(NamedTuple):
    """`pytorch` and `jax` are the change as code."""

    action: str
    effort: str
    watch: str = ""
    pytorch: str = ""
    jax: str = ""


ADD_WORKERS = Remedy(
    "Load batches in worker processes, while the step runs.",
    SETTING,
    "The workers need free cores, and each has its own random state.",
    "DataLoader(..., num_workers={workers}, persistent_workers=True)",
)
MORE_WORKERS = Remedy(
    "Add workers if cores are free. Otherwise make each sample cheaper: cache it decoded, or "
    "transform it on the GPU.",
    SETTING,
    "More workers gain nothing if the cores or the storage are at their limit.",
    "DataLoader(..., num_workers=2 * num_workers, prefetch_factor=4, persistent_workers=True)",
)
PREPARE_AHEAD = Remedy(
    "Prepare the next input in other processes while this one runs, or on the GPU.",
    EDIT,
    "Working ahead raises throughput. It does not shorten a single request.",
    "DataLoader(dataset, collate_fn=preprocess, num_workers={workers})",
    "dataset.prefetch(2)",
)
CAPTURE = Remedy(
    "Capture the step in a graph, or enlarge the batch.",
    REWORK,
    "A graph needs fixed shapes and no read-back inside it, and holds more memory.",
    'model = torch.compile(model, mode="reduce-overhead")',
    "step = jax.jit(step)  # all of it, with jax.lax.scan for its loops",
)
BEYOND_GRAPHS = Remedy(
    "Graphs are in use: move the work between replays into them, or enlarge the batch.", REWORK
)
FEWER_KERNELS = Remedy(
    "Launch fewer, larger kernels: fuse or compile the step, or enlarge the batch.",
    REWORK,
    "Compiling takes time at start-up.",
    "model = torch.compile(model, dynamic=True)",
    "step = jax.jit(step)",
)
LESS_HOST_CODE = Remedy(
    "Move this code off the launching thread, run it less often, or make it faster.",
    REWORK,
    "Graph capture does not remove it.",
)
SCHEDULE_AHEAD = Remedy(
    "Have the server schedule the next step while this one runs (async or overlap scheduling). "
    "It must read each step's tokens, but need not wait for them.",
    SETTING,
    "It may be on already, and some features turn it off.",
)
KEEP_ON_DEVICE = Remedy(
    "Keep these values on the GPU, and read them back only every so many steps.",
    EDIT,
    "Code that branches on a value, or takes a size from it, must be rewritten without it.",
    "total += loss.detach()  # in place of loss.item()",
    "losses.append(loss)  # in place of float(loss)",
)
KEEP_SIZES_ON_DEVICE = KEEP_ON_DEVICE._replace(
    pytorch="kept.append(tensor.detach())  # in place of .cpu() or .tolist(); pad to fixed sizes"
)
FIX_THE_SHAPE = Remedy(
    "Use an op whose result has a fixed shape, so that the host need not ask for its size.",
    EDIT,
    "It then works on all elements, and not only on the chosen ones.",
    "torch.where(mask, x, 0)  # in place of x[mask] or nonzero()",
)
DROP_SYNC = Remedy(
    "Remove the explicit sync from the loop.",
    SETTING,
    "A timer on the host then measures only the launches: time with events.",
    "start.record(); step(); end.record()  # in place of torch.cuda.synchronize()",
    "step(state)  # with block_until_ready() only after the loop",
)
PIN = Remedy(
    "Upload from pinned memory, without blocking.",
    SETTING,
    "Do not change the host's tensor until the copy has run.",
    "DataLoader(..., pin_memory=True); batch.to(device, non_blocking=True)",
)
UNBLOCK = Remedy(
    "Upload without blocking. That needs pinned host memory.",
    SETTING,
    "Do not change the host's tensor until the copy has run.",
    "batch.to(device, non_blocking=True)",
)
MAKE_ON_DEVICE = Remedy(
    "Make these small tensors on the GPU, or once before the loop.",
    EDIT,
    "",
    "torch.full((), value, device=device)  # in place of torch.tensor(value).to(device)",
)
COPY_ASIDE = Remedy(
    "Copy on a stream of its own, so that compute hides it; or copy less, in lower precision.",
    EDIT,
    "Whatever uses the data must wait for that stream.",
    "with torch.cuda.stream(copy_stream): copied = tensor.to(target, non_blocking=True)",
)
PREFETCH_PAGES = Remedy(
    "Prefetch the managed memory before the kernels touch it [CUDA: cudaMemPrefetchAsync], or "
    "allocate it on the device.",
    EDIT,
    "Pages move back whenever the host touches them.",
)
KEEP_CACHE = Remedy(
    "Take empty_cache() out of the loop.",
    SETTING,
    "The process keeps more memory reserved, though no more is in use.",
    "# torch.cuda.empty_cache()",
)
STEADY_MEMORY = Remedy(
    "Reuse buffers and keep shapes steady [PyTorch: no empty_cache() in the loop]. If memory is "
    "nearly full, the allocator frees its cache by itself.",
    SETTING,
    "If it goes on, lower the batch size.",
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
)
STOP_RECOMPILING = Remedy(
    "Find what changes between steps [PyTorch: TORCH_LOGS=recompiles], and pad it to a few sizes "
    "or mark it as dynamic. Autotuning also runs again for each new shape.",
    EDIT,
    "Kernels for dynamic shapes can be slower.",
    "torch._dynamo.mark_dynamic(batch, 1)",
    'jax.config.update("jax_explain_cache_misses", True)',
)
COLLECT_LESS = Remedy(
    "Freeze the objects that start-up made, and collect only every few hundred steps.",
    SETTING,
    "Reference cycles keep their memory until then.",
    *["gc.collect(); gc.freeze()  # once, before the loop, and no gc.collect() in it"] * 2,
)
SAVE_ASIDE = Remedy(
    "Save checkpoints in the background, or less often.",
    EDIT,
    "That takes host memory for a copy of the state.",
    "torch.distributed.checkpoint.async_save(state, checkpoint_id=path)",
    "orbax.checkpoint.AsyncCheckpointer(handler).save(path, state)",
)
EXPLAIN_STALL = Remedy(
    "Find out why this call takes so long. If it is a first call, warm up before profiling.",
    EDIT,
    "Record five or more steps, to see how often it comes back.",
)
AUTOCAST = Remedy(
    "Train and infer in mixed precision.",
    EDIT,
    "Check the accuracy.",
    'with torch.autocast("cuda", dtype=torch.bfloat16): loss = model(batch)',
    "nn.Dense(features, dtype=jnp.bfloat16)",
)
AUTOCAST_FP16 = AUTOCAST._replace(
    watch="This GPU has no fast bf16, so training needs loss scaling [PyTorch: "
    "torch.amp.GradScaler]. Check the accuracy.",
    pytorch=AUTOCAST.pytorch.replace("bfloat16", "float16"),
    jax=AUTOCAST.jax.replace("bfloat16", "float16"),
)
AUTOCAST_OR_TF32 = AUTOCAST._replace(
    action="Train and infer in mixed precision. A smaller step is to allow TF32 [PyTorch: "
    'torch.set_float32_matmul_precision("high")].'
)
QUANTISE = Remedy(
    "Quantise the weights, for example to fp8, or batch more requests.",
    REWORK,
    "Check the accuracy.",
)
FUSE_OPTIMIZER = Remedy(
    "Use the fused implementation of the optimiser.",
    SETTING,
    "It needs a recent PyTorch, and results differ in the last bits.",
    "torch.optim.{optimizer}(model.parameters(), ..., {flag}=True)",
)
CHANNELS_LAST = Remedy(
    "Keep the model and its input in NHWC.",
    SETTING,
    "An op that lacks this layout converts back, and .view() may need .reshape().",
    "model.to(memory_format=torch.channels_last); batch.to(memory_format=torch.channels_last)",
)
BENCHMARK = Remedy(
    "Let the library time its convolution algorithms.",
    SETTING,
    "It searches again for each new shape, and may choose differently from run to run.",
    "torch.backends.cudnn.benchmark = True",
)
RECOMPUTE_LESS = Remedy(
    "Checkpoint fewer layers, as far as memory allows.",
    SETTING,
    "Each layer that is not checkpointed keeps its activations in memory.",
    "x = checkpoint(layer, x, use_reentrant=False) if number % 2 else layer(x)",
)
BUCKET = Remedy(
    "Reduce gradients in a few large buckets, while the backward pass runs.",
    EDIT,
    "Buckets that are too large leave less to overlap.",
    "DistributedDataParallel(model, bucket_cap_mb=25, gradient_as_bucket_view=True)",
)
OVERLAP = Remedy(
    "Overlap collectives with compute, or send less.",
    REWORK,
    "A collective that runs beside compute slows it down.",
    "work = collective(..., async_op=True); other_work(); work.wait()",
)


CHECK_THE_RANK = Remedy(
    "Check its input, its host's load and its GPU's clocks, and balance the work.",
    SETTING,
    "If it follows the machine and not the rank's number, the hardware is at fault.",
)
MOVE_LAYERS = Remedy(
    "Move layers from this stage to the others. The first and last also hold the embedding and "
    "the loss.",
    SETTING,
    "Layers move whole, so the stages may not come out even.",
)
EVEN_OUT = Remedy(
    "Give the ranks like work in each step: sort or pack sequences by length, and collect "
    "garbage on all ranks at once.",
    EDIT,
    "Sorting changes the order of the samples.",
)
SHRINK_BUBBLE = Remedy(
    "Use more micro-batches a step, or an interleaved schedule.",
    EDIT,
    "Smaller micro-batches use the GPU less well, and interleaving sends more.",
)
