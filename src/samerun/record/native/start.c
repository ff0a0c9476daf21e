/* How the library enters a process: preloaded as that starts, or attached by `samerun.start`. */
#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if defined __x86_64__
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#else
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#endif

#define AS_FUNCTION(name) {#name, name, NULL},
static struct {
    const char *name;
    void *wrapper, *real;
} functions[] = {WRAPPED_FUNCTIONS(AS_FUNCTION)};

/* Scripts can see the variables of these programs. Others keep samerun's, since srun and mpirun
 * copy them to other hosts, and a Go program starts its children without the C library. */
static const char *const SHELLS[] = {
    "sh", "bash", "dash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "env", "printenv",
};
static bool is_preloaded;
static uintptr_t interpreter_start, interpreter_end;

/* Another library's constructor may call a wrapper before this library's has run. */
void *real_function(int index) {
    if (!functions[index].real) functions[index].real = dlsym(RTLD_NEXT, functions[index].name);
    return functions[index].real;
}

bool is_in_interpreter(const void *address) {
    return interpreter_start <= (uintptr_t)address && (uintptr_t)address < interpreter_end;
}

static int find_interpreter(struct dl_phdr_info *object, size_t size, void *function) {
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD && start <= (uintptr_t)function && (uintptr_t)function < end)
            return interpreter_start = start, interpreter_end = end, 1;
    }
    return 0;
}

static bool is_shell(void) {
    const char *name = program_invocation_short_name + (program_invocation_short_name[0] == '-');
    for (size_t index = 0; index < COUNT(SHELLS); index++)
        if (!strcmp(name, SHELLS[index])) return true;
    return false;
}

/* With -I, -E or -S, Python would not import the boot file, which takes the variables away again. */
static bool imports_boot_file(char **words) {
    for (char **word = words + 1; *word && (*word)[0] == '-'; word++)
        for (const char *flag = *word + 1; *flag && *flag != '-'; flag++) {
            if (strchr("IES", *flag)) return false;
            if (strchr("cm", *flag)) return true;
            if (!strchr("WX", *flag)) continue;
            if (!flag[1] && word[1]) word++;
            break;
        }
    return true;
}

/* A slash after the boot folder tells the boot file that PYTHONPATH was set, but empty. */
static void enter_python(void) {
    const char *boot = getenv("SAMERUN_BOOT"), *own = getenv("PYTHONPATH");
    const char *hash_seed = getenv("SAMERUN_HASH_SEED");
    char *path;
    if (!boot || asprintf(&path, "%s%s%s", boot, !own ? "" : *own ? ":" : "/", own ? own : "") < 0)
        return;
    setenv("PYTHONPATH", path, true);
    if (hash_seed) setenv("PYTHONHASHSEED", hash_seed, false);
    free(path);
}

__attribute__((constructor)) static void start(int count, char **words) {
    int error = errno;
    Dl_info library;
    for (int index = 0; index < FUNCTION_COUNT; index++) real_function(index);
    void *python = dlsym(RTLD_DEFAULT, "Py_Initialize");
    dlerror();
    if (python) dl_iterate_phdr(find_interpreter, python);
    if (dladdr(start, &library)) library_path = library.dli_fname;
    const char *preload = getenv("LD_PRELOAD"), *folder = getenv("SAMERUN_FILE_LOG");
    is_preloaded = library_path && preload && strstr(preload, library_path);
    if (is_preloaded && folder && *folder) {
        start_log(folder);
        take_variables(is_shell());
        if (python || is_shell()) hide_library();
        if (python && count && imports_boot_file(words)) enter_python();
    }
    errno = error;
}

/* Without this, a program that was built with AddressSanitizer refuses any preloaded library. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* The dynamic linker has made the part `fixed` of an object read-only. */
static void replace_import(void **import, void *wrapper, const uintptr_t fixed[2]) {
    uintptr_t size = getauxval(AT_PAGESZ), page = (uintptr_t)import & -size;
    bool is_fixed = (fixed[0] & -size) <= page && page < (fixed[1] & -size);
    if (is_fixed && mprotect((void *)page, size, PROT_READ | PROT_WRITE)) return;
    *import = wrapper;
    if (is_fixed) mprotect((void *)page, size, PROT_READ);
}

static void replace_imports(const struct dl_phdr_info *object) {
    uintptr_t base = object->dlpi_addr, fixed[2] = {0, 0}, tags[DT_NUM] = {0};
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_GNU_RELRO)
            fixed[0] = base + part->p_vaddr, fixed[1] = fixed[0] + part->p_memsz;
        /* The addresses in a read-only dynamic section, such as the vDSO's, are not relocated. */
        if (part->p_type == PT_DYNAMIC && part->p_flags & PF_W)
            for (const ElfW(Dyn) *tag = (void *)(base + part->p_vaddr); tag->d_tag; tag++)
                if (tag->d_tag < DT_NUM) tags[tag->d_tag] = tag->d_un.d_val;
    }
    const uintptr_t tables[][2] = {{tags[DT_JMPREL], tags[DT_PLTRELSZ]}, {tags[DT_RELA], tags[DT_RELASZ]}};
    for (size_t table = 0; table < COUNT(tables); table++)
        for (const ElfW(Rela) *one = (void *)tables[table][0];
             (uintptr_t)one < tables[table][0] + tables[table][1]; one++) {
            const ElfW(Sym) *symbol = (ElfW(Sym) *)tags[DT_SYMTAB] + ELF64_R_SYM(one->r_info);
            if (!IS_IMPORT(ELF64_R_TYPE(one->r_info)) || symbol->st_shndx != SHN_UNDEF) continue;
            const char *name = (char *)tags[DT_STRTAB] + symbol->st_name;
            for (int index = 0; index < FUNCTION_COUNT; index++)
                if (!strcmp(name, functions[index].name) && functions[index].real)
                    replace_import((void **)(base + one->r_offset), functions[index].wrapper, fixed);
        }
}

struct objects {
    struct dl_phdr_info *list;
    size_t length;
};

static int add_object(struct dl_phdr_info *object, size_t size, void *data) {
    struct objects *objects = data;
    struct dl_phdr_info *list = realloc(objects->list, (objects->length + 1) * sizeof *list);
    if (!list) return 1;
    objects->list = list;
    list[objects->length] = *object;
    list[objects->length++].dlpi_name = strdup(object->dlpi_name); /* It may be unloaded meanwhile. */
    return 0;
}

/* Points the imports of the objects that were loaded since the last call to the wrappers, as the
 * dynamic linker would have done for a preloaded library. Python calls it with its lock held. */
EXPORT void samerun_wrap_new_objects(void) {
    static size_t done;
    static unsigned long long unloaded;
    struct objects objects = {NULL, 0};
    if (is_preloaded) return;
    dl_iterate_phdr(add_object, &objects);
    if (objects.length && objects.list->dlpi_subs != unloaded)
        done = 0, unloaded = objects.list->dlpi_subs;
    for (; done < objects.length; done++) {
        const char *name = objects.list[done].dlpi_name;
        /* This waits for another thread that is still loading the object. */
        void *handle = name ? dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (handle && strcmp(name, library_path)) replace_imports(&objects.list[done]);
        if (handle) dlclose(handle);
    }
    dlerror();
    while (objects.length--) free((char *)objects.list[objects.length].dlpi_name);
    free(objects.list);
}

/* Logs to `folder` from now on, for this process and the programs that it starts. */
EXPORT void samerun_attach(const char *folder) {
    char variable[PATH_MAX + 32];
    snprintf(variable, sizeof variable, "SAMERUN_FILE_LOG=%s", folder);
    pass_on(variable);
    start_log(folder);
    /* The user may have preloaded wrappers of their own, which must still be called. */
    for (int index = 0; index < FUNCTION_COUNT && !is_preloaded; index++) {
        void *first = dlsym(RTLD_DEFAULT, functions[index].name);
        if (first != functions[index].wrapper) functions[index].real = first;
    }
    samerun_wrap_new_objects();
}
