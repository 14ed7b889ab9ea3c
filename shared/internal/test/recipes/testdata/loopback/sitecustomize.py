"""Keeps every Python process of a test on loopback, and notes any attempt to leave."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def stay_on_loopback(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo" and args[0] is not None:
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    else:
        return
    if host not in LOOPBACK:
        with open(os.environ["REFUSED_HOSTS"], "a") as refused:
            print(event, repr(host), *sys.argv[:2], file=refused)
        raise PermissionError(f"{host!r} is not loopback")


sys.addaudithook(stay_on_loopback)
