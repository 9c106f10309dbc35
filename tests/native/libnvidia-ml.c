/* A stand-in for NVML. Its order is: the driver's second card, a card that has failed, the first. */
#include <nvml.h>
#include <stdio.h>
#include <string.h>

static const char *uuids[] = {
    "GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb", "", "GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"};

#define INDEX(card) ((int)((const char **)(card) - uuids))

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return 0; }
const char *nvmlErrorString(nvmlReturn_t result) { return "failed"; }
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { *count = 3; return 0; }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *card) {
    *card = (nvmlDevice_t)&uuids[index];
    return index == 1 ? NVML_ERROR_GPU_IS_LOST : 0;
}
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *card) {
    for (int index = 0; index < 3; index++)
        if (!strcmp(uuid, uuids[index])) return nvmlDeviceGetHandleByIndex(index, card);
    return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t card, char *uuid, unsigned size) {
    snprintf(uuid, size, "%s", uuids[INDEX(card)]);
    return 0;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t card, char *name, unsigned size) {
    snprintf(name, size, "Stand-in %c", uuids[INDEX(card)][4]);
    return 0;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t card, nvmlUtilization_t *rates) {
    rates->gpu = rates->memory = 50 + INDEX(card);
    return 0;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t card, nvmlMemory_t *memory) {
    memory->used = 3 << 20;
    return 0;
}
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t card, unsigned *milliwatts) {
    *milliwatts = 70500;
    return 0;
}
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t card, nvmlClockType_t clock, unsigned *mhz) {
    *mhz = 1400;
    return clock == NVML_CLOCK_SM ? 0 : NVML_ERROR_NOT_SUPPORTED;
}
