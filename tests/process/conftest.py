from harness.certificates import pki  # noqa: F401
from harness.commands import data, leveret, obey, shell  # noqa: F401
from harness.process import *  # noqa: F403
