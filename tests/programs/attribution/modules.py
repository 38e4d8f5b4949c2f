"""modules.py STAND_IN: models that come and go, called as PyTorch calls them, on any Python."""

import ctypes
import sys
import threading

gpu = ctypes.CDLL(sys.argv[1])


class Module:
    def __init__(self, **children):
        self._modules = children

    def _wrapped_call_impl(self, kernel):
        for child in filter(None, self._modules.values()):
            child(kernel)
        if not self._modules:
            gpu.launch(kernel)

    __call__ = _wrapped_call_impl


class Leaf(Module):
    pass


class Block(Module):
    pass


def run(model, kernel):
    model(b"first")
    model(kernel)


# Each model lies where the last one did.
for name in ("a", "b", "c"):
    blocks = {str(number): Block(**{name: Leaf(), "absent": None}) for number in range(3)}
    run(Module(layers=Module(**blocks), mixed=Module(**{"0": Leaf(), "1": Block()})), name.encode())
    del blocks
thread = threading.Thread(target=run, args=[Module(inner=Leaf()), b"elsewhere"])
thread.start()
thread.join()
