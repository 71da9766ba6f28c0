"""What Hydra 1.3 and 1.4 spell differently. 1.4 warns on every run about the old spelling."""

import hydra
from omegaconf import OmegaConf

_IS_1_3 = hydra.__version__.startswith("1.3.")

register_resolver = getattr(OmegaConf, "register_new_resolver" if _IS_1_3 else "register_resolver")
