# What we use of NVTX's headers, which come from NVIDIA's wheel `nvidia-nvtx`.

cdef extern from "nvToolsExtCounters.h":
    """
    /* NVTX has no public way to ask whether the tool has a function. */
    static inline int tool_is_loaded(void) {
        nvtxInitialize(NULL);
        return NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxDomainRegisterStringA_impl_fnptr != NULL;
    }

    /* A function that the tool lacks does nothing, so a pop would leave the range open. */
    static inline int tool_takes_payload_at_pop(void) {
        intptr_t* slots = NVTX_EXT_PAYLOAD_VERSIONED_ID(nvtxExtPayloadSlots);
        if (slots[0] != NVTX_EXTENSION_LOADED) nvtxDomainIsEnabled(NULL);  /* This loads them. */
        return slots[NVTX3EXT_CBID_nvtxRangePopPayload + 1] != NVTX_EXTENSION_DISABLED;
    }
    """
    bint tool_is_loaded()
    bint tool_takes_payload_at_pop()

    ctypedef void* nvtxDomainHandle_t
    ctypedef void* nvtxStringHandle_t

    ctypedef union nvtxMessageValue_t:
        nvtxStringHandle_t registered
    ctypedef union Payload:
        uint64_t ullValue
    ctypedef struct nvtxEventAttributes_t:
        uint16_t version, size
        uint32_t category, color
        int32_t colorType, messageType, payloadType, reserved0
        nvtxMessageValue_t message
        Payload payload

    ctypedef struct nvtxPayloadData_t:
        uint64_t schemaId
        size_t size
        const void* payload
    ctypedef struct nvtxPayloadSchemaEntry_t:
        uint64_t flags, type, arrayOrUnionDetail, offset
        const char* name
    ctypedef struct nvtxPayloadSchemaAttr_t:
        uint64_t fieldMask, type
        const nvtxPayloadSchemaEntry_t* entries
        size_t numEntries
    ctypedef struct nvtxPayloadEnum_t:
        const char* name
    ctypedef struct nvtxPayloadEnumAttr_t:
        uint64_t fieldMask
        const nvtxPayloadEnum_t* entries
        size_t numEntries, sizeOfEnum
    ctypedef struct nvtxCounterAttr_t:
        size_t structSize
        uint64_t schemaId
        const char* name

    enum:
        NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, NVTX_COLOR_ARGB
        NVTX_MESSAGE_TYPE_REGISTERED, NVTX_PAYLOAD_TYPE_EXT, NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC
        NVTX_PAYLOAD_ENTRY_TYPE_INT64, NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8, NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES, NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES, NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE

    nvtxDomainHandle_t nvtxDomainCreateA(const char* name)
    nvtxStringHandle_t nvtxDomainRegisterStringA(nvtxDomainHandle_t domain, const char* text)
    void nvtxDomainNameCategoryA(nvtxDomainHandle_t domain, uint32_t category, const char* name)
    uint64_t nvtxPayloadSchemaRegister(nvtxDomainHandle_t domain, nvtxPayloadSchemaAttr_t* schema)
    uint64_t nvtxPayloadEnumRegister(nvtxDomainHandle_t domain, nvtxPayloadEnumAttr_t* enumeration)
    uint64_t nvtxCounterRegister(nvtxDomainHandle_t domain, nvtxCounterAttr_t* counter)
    void nvtxCounterSampleFloat64(nvtxDomainHandle_t domain, uint64_t counter, double value)
    void nvtxDomainMarkEx(nvtxDomainHandle_t domain, nvtxEventAttributes_t* event)
    int nvtxDomainRangePushEx(nvtxDomainHandle_t domain, nvtxEventAttributes_t* event)
    int nvtxDomainRangePop(nvtxDomainHandle_t domain)
    int nvtxRangePopPayload(nvtxDomainHandle_t domain, nvtxPayloadData_t* payloads, size_t count)
    uint64_t nvtxDomainRangeStartEx(nvtxDomainHandle_t domain, nvtxEventAttributes_t* event)
    void nvtxDomainRangeEnd(nvtxDomainHandle_t domain, uint64_t range)
