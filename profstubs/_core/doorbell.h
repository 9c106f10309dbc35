/* The words through which another process asks this one to join a recording. It finds them in our
   memory by `magic`, so they have to lie in the extension's data: hence the initial value. */

/* Setting a bit in `tools` and changing `version` turns on the start event of one function. */
typedef struct Tripwire {
    struct Tripwire *next;
    void *tools, *version;
    struct Tripwire **from;
} Tripwire;

typedef struct {
    char magic[32]; /* It names the layout, and is set once the import is complete. */
    void *self;
    int64_t listening, routes_version, rung;
    int64_t visited; /* While it is set, no tripwire's memory is freed. */
    int64_t tool_bit;
    Tripwire *tripwires;
    char message[16384], refusal[1024];
} Doorbell;

static Doorbell doorbell = {.routes_version = 1};
