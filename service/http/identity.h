/* The certificate and key that the server shows. GnuTLS asks for them without a context, so a process has one
 * identity at a time. Loading and clearing are for one thread. */
#pragma once

#include "base/error.h"

#include <gnutls/abstract.h>

struct identity;

/* Reads PEM files, and checks that they belong together. The result lasts until identities_clear(). */
enum status identity_load(const char *certificate_path, const char *key_path, struct identity **out,
                          struct error *err) MUST_CHECK;

/* For the handshakes from now on. */
void identity_use(struct identity *identity);

gnutls_certificate_retrieve_function2 identity_retrieve;

/* Frees every identity that has been loaded. No connection may be left. */
void identities_clear(void);
