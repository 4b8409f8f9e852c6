// The one entry to a library of host functions. It makes the context current around a
// call, and lets neither an exception nor a CUDA error pass unseen.
//
// `Call` and `Failure` are part of the stored format: see overrides/launch/host/.

#include <cstdint>
#include <cstdio>
#include <cxxabi.h>
#include <new>
#include <stdexcept>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

// Declared here, since the runtime's header takes longer to read than all the rest.
extern "C" int cudaGetLastError();
extern "C" const char *cudaGetErrorName(int);
extern "C" const char *cudaGetErrorString(int);

namespace {

enum Failure {
    NONE,
    DRIVER_ERROR,
    RUNTIME_API_ERROR,
    MEMORY_ERROR,
    VALUE_ERROR,
    INDEX_ERROR,
    OVERFLOW_ERROR,
    OTHER_EXCEPTION,
};

struct Export {
    void (*thunk)(const Export *self, void *const *arguments, void *result);
};

struct Call {
    void *context;
    void *stream;
    int (*push_context)(void *);
    int (*pop_context)(void **);
    const Export *function;
    void *const *arguments;
    void *result;
    // Whether the result is a `cudaError_t`.
    std::uint64_t returns_error;
    std::uint64_t code;
    char message[4096];
};

Failure thrown(Call *call, Failure failure, const char *what) {
    std::snprintf(call->message, sizeof call->message, "%s", what);
    return failure;
}

Failure run(Call *call) {
    try {
        call->function->thunk(call->function, call->arguments, call->result);
        return NONE;
    } catch (const std::bad_alloc &error) {
        return thrown(call, MEMORY_ERROR, error.what());
    } catch (const std::invalid_argument &error) {
        return thrown(call, VALUE_ERROR, error.what());
    } catch (const std::domain_error &error) {
        return thrown(call, VALUE_ERROR, error.what());
    } catch (const std::length_error &error) {
        return thrown(call, VALUE_ERROR, error.what());
    } catch (const std::range_error &error) {
        return thrown(call, VALUE_ERROR, error.what());
    } catch (const std::out_of_range &error) {
        return thrown(call, INDEX_ERROR, error.what());
    } catch (const std::overflow_error &error) {
        return thrown(call, OVERFLOW_ERROR, error.what());
    } catch (const std::exception &error) {
        return thrown(call, OTHER_EXCEPTION, error.what());
    } catch (const char *what) {
        return thrown(call, OTHER_EXCEPTION, what);
    } catch (const std::string &what) {
        return thrown(call, OTHER_EXCEPTION, what.c_str());
    } catch (abi::__forced_unwind &) {
        // Python ends a daemon thread in this way.
        throw;
    } catch (...) {
        return thrown(call, OTHER_EXCEPTION, "a C++ exception of an unknown type");
    }
}

bool is_unloading;

// This runs before the destructors of static objects.
__attribute__((destructor)) void begin_unloading() { is_unloading = true; }

}  // namespace

extern "C" int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);

// The compiler registers the destructor of a `thread_local` object here. The C library would
// keep this library until the object's thread ends, and so for good if that is the main
// thread. Its objects therefore end with the library, as static ones do, and so do any that
// a destructor makes.
extern "C" int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) noexcept {
    if (is_unloading || syscall(SYS_gettid) == getpid())
        return abi::__cxa_atexit(destroy, object, library);
    return __cxa_thread_atexit_impl(destroy, object, library);
}

extern "C" int genlib_call(Call *call) {
    if ((call->code = call->push_context(call->context))) return DRIVER_ERROR;
    Failure failure = run(call);
    // The runtime is linked statically, so its last error is this library's alone.
    int code = cudaGetLastError();
    call->pop_context(nullptr);
    if (failure) return failure;
    if (call->returns_error && *static_cast<int *>(call->result))
        code = *static_cast<int *>(call->result);
    if (!code) return NONE;
    call->code = code;
    std::snprintf(call->message, sizeof call->message, "%s (%s)",
                  cudaGetErrorString(code), cudaGetErrorName(code));
    return RUNTIME_API_ERROR;
}
