/* An audit hook (PEP 578) that passes on to Python only the events that samerun listens for.
 *
 * Every `id()` and `sys._getframe()` is an event. A hook that is written in Python would take a few
 * percent of a training loop only to look at their names.
 */
#include "preload.h"

#include <string.h>

/* Python's C API. The symbols are weak, since the library is loaded into other programs too. */
#define PYTHON __attribute__((weak))
PYTHON int PySys_AddAuditHook(int (*)(const char *, void *, void *), void *);
PYTHON void *PyInterpreterState_Get(void), *PyInterpreterState_Main(void), *PyThreadState_Get(void);
PYTHON void PyThreadState_EnterTracing(void *), PyThreadState_LeaveTracing(void *); /* Since 3.11. */
PYTHON void *PyObject_CallFunction(void *, const char *, ...);
PYTHON void Py_IncRef(void *), Py_DecRef(void *);

struct event {
    struct event *next;
    char name[];
};

struct audit_hook {
    void *function;
    struct event *_Atomic events;
};

static bool is_wanted(const struct audit_hook *hook, const char *name) {
    for (const struct event *event = hook->events; event; event = event->next)
        if (event->name[0] == name[0] && !strcmp(event->name, name)) return true;
    return false;
}

/* A hook in C hears every interpreter of the process, and an object belongs to only one. */
static bool is_main_interpreter(void) { return PyInterpreterState_Get() == PyInterpreterState_Main(); }

static int on_event(const char *name, void *arguments, void *data) {
    const struct audit_hook *hook = data;
    if (!is_wanted(hook, name) || !is_main_interpreter()) return 0;
    /* As with `sys.addaudithook`, debuggers and profilers do not see the function. */
    void *thread = PyThreadState_Get();
    PyThreadState_EnterTracing(thread);
    void *result = PyObject_CallFunction(hook->function, "sO", name, arguments);
    PyThreadState_LeaveTracing(thread);
    Py_DecRef(result);
    return result ? 0 : -1;
}

/* NULL if this Python cannot have one. A hook cannot be removed, so it is never freed. */
EXPORT struct audit_hook *samerun_add_audit_hook(void *function) {
    if (!PyThreadState_EnterTracing || !is_main_interpreter()) return NULL;
    struct audit_hook *hook = calloc(1, sizeof *hook);
    if (!hook) return NULL;
    Py_IncRef(hook->function = function);
    return PySys_AddAuditHook(on_event, hook) ? NULL : hook;
}

/* False if there is no memory for it. */
EXPORT bool samerun_listen_for(struct audit_hook *hook, const char *name) {
    struct event *event = malloc(sizeof *event + strlen(name) + 1);
    if (!event) return false;
    strcpy(event->name, name);
    event->next = hook->events;
    hook->events = event;
    return true;
}
