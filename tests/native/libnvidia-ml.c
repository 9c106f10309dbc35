/* A stand-in for NVML. Its order is: the driver's second card, a card that has failed, the first.
 * If STANDIN_MIG is set, the driver's second device is a MIG instance of the second card. */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SECOND, FAILED, FIRST, INSTANCE };
static const char *uuids[] = {
    "GPU-bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb", "", "GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa",
    "MIG-cccccccc-cccc-cccc-cccc-cccccccccccc"};

#define INDEX(card) ((int)((const char **)(card) - uuids))
#define HANDLE(index) ((nvmlDevice_t)&uuids[index])
#define NEED(condition, error) if (!(condition)) return NVML_ERROR_##error
#define HAS_MIG (getenv("STANDIN_MIG") != NULL)
#define IS_SPLIT(card) (HAS_MIG && INDEX(card) == SECOND)
#define NEED_WHOLE_CARD NEED(INDEX(card) != INSTANCE, INVALID_ARGUMENT)

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    NEED(!getenv("STANDIN_NO_NVML"), DRIVER_NOT_LOADED);
    return 0;
}
const char *nvmlErrorString(nvmlReturn_t result) { return "failed"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "999.1");
    return 0;
}
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { *count = 3; return 0; }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *card) {
    *card = HANDLE(index);
    return index == FAILED ? NVML_ERROR_GPU_IS_LOST : 0;
}
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *card) {
    for (int index = 0; index < INSTANCE + HAS_MIG; index++)
        if (!strcmp(uuid, uuids[index])) return nvmlDeviceGetHandleByIndex(index, card);
    return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t card, unsigned *count) {
    *count = IS_SPLIT(card) ? 7 : 0;
    return 0;
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t card, unsigned index, nvmlDevice_t *instance) {
    NEED(IS_SPLIT(card) && index == 2, NOT_FOUND);
    *instance = HANDLE(INSTANCE);
    return 0;
}
nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance, nvmlDevice_t *card) {
    NEED(INDEX(instance) == INSTANCE, INVALID_ARGUMENT);
    *card = HANDLE(SECOND);
    return 0;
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
    NEED_WHOLE_CARD;
    NEED(!IS_SPLIT(card), NOT_SUPPORTED);
    rates->gpu = rates->memory = 50 + INDEX(card);
    return 0;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t card, nvmlMemory_v2_t *memory) {
    NEED(memory->version == nvmlMemory_v2, ARGUMENT_VERSION_MISMATCH);
    NEED(!IS_SPLIT(card), NO_PERMISSION);
    memory->reserved = 500 << 20;
    memory->used = (INDEX(card) == INSTANCE ? 2 : 3) << 20;
    return 0;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t card, nvmlMemory_t *memory) {
    nvmlMemory_v2_t parts = {nvmlMemory_v2};
    nvmlReturn_t result = nvmlDeviceGetMemoryInfo_v2(card, &parts);
    memory->used = parts.reserved + parts.used;
    return result;
}
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t card, unsigned *milliwatts) {
    NEED_WHOLE_CARD;
    *milliwatts = 70500;
    return 0;
}
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t card, nvmlClockType_t clock, unsigned *mhz) {
    NEED_WHOLE_CARD;
    *mhz = 1400;
    return clock == NVML_CLOCK_SM ? 0 : NVML_ERROR_NOT_SUPPORTED;
}
