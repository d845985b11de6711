"""Delays and loses IP packets, on kernels without netem too: packet_relay.py MACHINES MILLISECONDS PROBABILITY

namespaces.py runs it, and gives each of its tun devices to a machine. It stops when its input ends."""

import contextlib
import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque
from collections.abc import Iterator

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000  # from linux/if_tun.h
LAST_BYTE_OF_DESTINATION = 19  # in an IPv4 header


def open_tun(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
    return device


def waiting_packets(device: int) -> Iterator[bytes]:
    with contextlib.suppress(BlockingIOError):
        while True:
            packet = os.read(device, 2048)
            if packet[0] >> 4 == 4:  # IPv4
                yield packet


def relay(devices: list[int], delay_seconds: float, loss: float) -> None:
    by_host = dict(enumerate(devices, 1))
    chance = random.Random(1)
    queue: deque[tuple[float, int, bytes]] = deque()  # when each is due, and where
    delivered, lost, lateness = 0, 0, 0.0
    while True:
        timeout = max(queue[0][0] - time.monotonic(), 0) if queue else None
        ready = select.select([sys.stdin.fileno(), *devices], [], [], timeout)[0]
        if sys.stdin.fileno() in ready:
            break
        due = time.monotonic() + delay_seconds
        for device in ready:
            for packet in waiting_packets(device):
                if chance.random() < loss:
                    lost += 1
                elif target := by_host.get(packet[LAST_BYTE_OF_DESTINATION]):
                    queue.append((due, target, packet))
        while queue and (late := time.monotonic() - queue[0][0]) >= 0:
            os.write(*queue.popleft()[1:])
            delivered += 1
            lateness += late
    if delivered:
        print(
            f"The links lost {lost} of {lost + delivered} packets. Relaying the others took "
            f"{time.process_time():.1f} s of a core, and was {1000 * lateness / delivered:.2f} ms late on average.",
            file=sys.stderr,
        )


def main() -> None:
    devices = [open_tun(f"port{machine}") for machine in range(int(sys.argv[1]))]
    print(flush=True)
    relay(devices, float(sys.argv[2]) / 1000, float(sys.argv[3]))


if __name__ == "__main__":
    main()
