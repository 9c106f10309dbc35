"""profstubs imports this once the program has imported PyTorch."""

import profstubs_torch.profiler  # noqa: F401
