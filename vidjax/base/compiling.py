"""Options for XLA's compiler on a CPU."""

from typing import Any

import jax

# These halve the time that compiling takes, and slow a backbone's code by up to a tenth.
QUICKLY: dict[str, Any] = {"xla_backend_optimization_level": 1}
# Later versions have only the generator of code that takes longer.
if jax.__version_info__ < (0, 11):
    QUICKLY["xla_cpu_use_fusion_emitters"] = False

# XLA leaves vectors of 512 bits unused unless it is asked. Other CPUs ignore this.
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}

# Otherwise XLA removes each `optimization_barrier` before the fusion that it is there to stop.
KEEPING_BARRIERS: dict[str, Any] = {"xla_disable_hlo_passes": "cse_barrier_expander"}
