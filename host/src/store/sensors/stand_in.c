/* A stand-in for NVIDIA's management library, with the signatures of nvml.h. It has two devices, and no hardware. */
typedef unsigned long long u64;
static int is_started;
static unsigned devices[] = {1, 2};

int nvmlInit_v2(void) { return is_started = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned **device) {
    return is_started && index < 2 ? (*device = &devices[index], 0) : 2;
}
int nvmlDeviceGetTotalEnergyConsumption(unsigned *device, u64 *millijoules) {
    return *device == 1 ? (*millijoules = 5000000000000, 0) : 3;
}
int nvmlDeviceGetTemperature(unsigned *device, unsigned sensor, unsigned *celsius) {
    return *celsius = 60 + *device, sensor == 0 ? 0 : 2;
}
int nvmlDeviceGetClockInfo(unsigned *device, unsigned type, unsigned *mhz) { return *mhz = 1000 + type, 0; }
int nvmlDeviceGetUtilizationRates(unsigned *device, unsigned *rates) { return rates[0] = 50, rates[1] = 9, 0; }
int nvmlDeviceGetMemoryInfo(unsigned *device, u64 *memory) { return memory[0] = 9, memory[1] = 6, memory[2] = 3, 0; }
/* The first is idle, and the second too hot. */
int nvmlDeviceGetCurrentClocksThrottleReasons(unsigned *device, u64 *reasons) {
    return *reasons = *device == 1 ? 0x1 : 0x20, 0;
}
