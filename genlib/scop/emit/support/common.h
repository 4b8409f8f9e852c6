/* With these, the host file stops a build that differs from what was translated. */
#define GENLIB_QUOTE(...) #__VA_ARGS__
#define GENLIB_TEXT(...) GENLIB_QUOTE(__VA_ARGS__)
#ifdef __cplusplus
#define GENLIB_ASSERT static_assert
#define GENLIB_IS(value, type) __is_same(const __typeof__(value), const type)
typedef bool genlib_bool;
#else
#define GENLIB_ASSERT __extension__ _Static_assert
#define GENLIB_IS(value, type) __builtin_types_compatible_p(__typeof__(value), type)
__extension__ typedef _Bool genlib_bool;
#endif

/* The host reads members through pointers before it knows whether the loops would. */
#define GENLIB_CAN_READ(member) genlib_is_readable((const void *)&(member), sizeof(member), &genlib_page)

/* The result of a region's function if its arguments cannot be evaluated. */
#ifndef GENLIB_UNCALLED
#define GENLIB_UNCALLED(place) 0
#endif
