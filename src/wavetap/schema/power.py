"""The launcher's samples of power and clocks: a file with one line of words for each."""

POWER_FILE = "power.txt"
# A line has the time, the host, the GPU and then these, each `nan` where it is not known. A GPU is
# named by its UUID on NVIDIA, and on AMD by its PCI domain and location, as in `0:49408`.
POWER, CLOCK, TEMPERATURE = "GPU power", "GPU clock", "GPU temperature"
BY_POWER, BY_HEAT = "GPU throttled by power", "GPU throttled by heat"
UNITS = {POWER: "W", CLOCK: "MHz", TEMPERATURE: "C", BY_POWER: None, BY_HEAT: None}
POWER_LIMIT, USUAL_POWER_LIMIT = "power_limit_watts", "default_power_limit_watts"
LIMITS = [POWER_LIMIT, USUAL_POWER_LIMIT]  # They become properties of the device.


def host_word(host: str) -> str:
    return "".join(host.split()) or "-"
