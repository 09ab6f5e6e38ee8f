from firmware.wire.payloads import TickPacker, TickTiming, TickUnpacker
from hal import Car, Digest, Pilot, Ping, Signals

# An echo, no echo without a compass, and a busy sonar with the weakest field.
SIGNALS = [
    Signals(Ping(False, 450, 5822), bytes.fromhex("00c8fe0cff9c")),
    Signals(Ping(False, 450, 29050), None),
    Signals(Ping(True, 0, 0), bytes.fromhex("00010000ffff")),
]


class ConstantController:
    def step(self, frame):
        self.state, self.trust = "cruise", {"front": 0.1236}
        return 0.3336, -2


def run_ticks():
    return list(map(Pilot(Car(), ConstantController()).step, SIGNALS))


def test_digest_equals_release_0_1_0():
    digest = Digest()
    for tick in run_ticks():
        digest.add_tick(tick)
    assert str(digest) == "a33a4db62a2f64e2"


def test_wire_bytes_equal_release_0_1_0():
    packer = TickPacker()
    assert [packer.pack_tick(tick, TickTiming(7, 300)) for tick in run_ticks()] == [
        bytes.fromhex("00be163f82cd0000004e0118fc07000000ff") + b'["cruise",[null,null,124,null,null,null]]',
        bytes.fromhex("010000ffffffffffff4e0118fc07000000ff"),
        bytes.fromhex("0300000c7b010000004e0118fc07000000ff"),
    ]


def test_unpack_inverts_pack():
    packer, unpacker = TickPacker(), TickUnpacker(Car())
    for tick in run_ticks():
        assert unpacker.unpack_tick(packer.pack_tick(tick, TickTiming(7, 2))) == (tick, TickTiming(7, 2))
