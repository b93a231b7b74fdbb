from harness.process import *  # noqa: F403
