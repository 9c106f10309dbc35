/* The doorbell: the struct that another process writes to in order to invite this one to a
   recording. doorbell.pxi explains it. The inviter searches the extension's data segment for
   `magic`. The struct has an initial value so that it lies there, and not in .bss. */

/* A tripwire points into one decorated function's code object. By setting a bit in `*tools` and
   changing `*version`, the inviter turns on that function's start event. */
typedef struct Tripwire {
    struct Tripwire *next;
    void *tools, *version;
    struct Tripwire **from;
} Tripwire;

typedef struct {
    char magic[32]; /* Identifies the layout. It is set once profstubs is fully imported. */
    void *self;
    int64_t listening, routes_version, rung;
    int64_t visited; /* Set while the inviter follows the tripwires, so none may be freed. */
    int64_t tool_bit;
    Tripwire *tripwires;
    char message[16384], refusal[1024];
} Doorbell;

static Doorbell doorbell = {.routes_version = 1};
