/* An object that states no licence, and calls a helper that is only for GPL programs. */
static long (*const get_current_task)(void) = (void *)35;

__attribute__((section("raw_tp/sys_enter"), used)) int user(void *ctx) { return !get_current_task(); }
