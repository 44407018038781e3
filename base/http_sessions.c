#include "base/http_sessions.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    MAX_IDLE_SESSIONS = 160,
    MAX_IDLE_MS = 60 * SECOND_MS,
};

#define SESSION_OF(member) CONTAINER_OF(member, struct http_session, link)

static pthread_mutex_t idle_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list idle_sessions; /* the longest idle first */

static void start_libcurl(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
}

struct http_session *http_session_take(const char *origin)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct link *link;

    pthread_once(&once, start_libcurl);
    pthread_mutex_lock(&idle_mutex);
    for (link = idle_sessions.last; link; link = link->previous) {
        if (text_equal(SESSION_OF(link)->origin, origin)) {
            list_remove(link);
            break;
        }
    }
    pthread_mutex_unlock(&idle_mutex);
    if (link)
        return SESSION_OF(link);

    struct http_session *session = memory_zeroed(sizeof *session);
    session->origin = memory_strdup(origin);
    session->multi = curl_multi_init();
    session->easy = curl_easy_init();
    if (!session->multi || !session->easy)
        abort();
    curl_multi_setopt(session->multi, CURLMOPT_MAXCONNECTS, 1L);
    return session;
}

/* Whether there are too many idle sessions, or one has been idle too long. Needs the lock. */
static bool has_surplus(int64_t now_ms)
{
    if (!idle_sessions.first)
        return false;
    return idle_sessions.count > MAX_IDLE_SESSIONS ||
           now_ms - SESSION_OF(idle_sessions.first)->idle_since_ms > MAX_IDLE_MS;
}

void http_session_close(struct http_session *session)
{
    curl_easy_cleanup(session->easy);
    curl_multi_cleanup(session->multi);
    free(session->origin);
    free(session);
}

void http_session_return(struct http_session *session)
{
    struct list surplus = {0};
    int64_t now_ms = clock_now_ms();

    curl_easy_reset(session->easy);
    session->idle_since_ms = now_ms;
    pthread_mutex_lock(&idle_mutex);
    list_append(&idle_sessions, &session->link);
    while (has_surplus(now_ms))
        list_append(&surplus, idle_sessions.first);
    pthread_mutex_unlock(&idle_mutex);
    for (struct link *link = surplus.first, *next; link; link = next) {
        next = link->next;
        http_session_close(SESSION_OF(link));
    }
}
