"""How the library tells its user something: through the logger `objblas`, which never raises.

A message names an argument in backticks. A command shows its own flag in that place.
"""

import logging

logger = logging.getLogger("objblas")
warn, note = logger.warning, logger.info
