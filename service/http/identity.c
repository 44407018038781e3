#include "service/http/identity.h"

#include "base/files.h"

#include <stdatomic.h>

enum {
    MAX_CHAIN = 16
};

/* A handshake borrows its identity for an unknown time, so those that have been replaced are kept. */
struct identity {
    gnutls_pcert_st chain[MAX_CHAIN];
    unsigned chain_length;
    gnutls_privkey_t key;
};

static struct arena loaded;
static _Atomic(struct identity *) current;

static void release(void *object)
{
    struct identity *identity = object;

    for (unsigned i = 0; i < identity->chain_length; i++)
        gnutls_pcert_deinit(&identity->chain[i]);
    gnutls_privkey_deinit(identity->key);
}

static enum status read_pem(struct arena *arena, const char *path, gnutls_datum_t *pem, struct error *err)
{
    struct bytes content;

    TRY(files_read(arena, path, MIB, &content, err));
    *pem = (gnutls_datum_t){(unsigned char *)content.data, (unsigned)content.size};
    return STATUS_OK;
}

/* Only this way of importing compares the key with the certificate. */
static int check_pair(const gnutls_datum_t *certificate, const gnutls_datum_t *key)
{
    gnutls_certificate_credentials_t pair;
    int problem = gnutls_certificate_allocate_credentials(&pair);

    if (problem < 0)
        return problem;
    problem = gnutls_certificate_set_x509_key_mem(pair, certificate, key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(pair);
    return problem;
}

static int import(struct identity *identity, const gnutls_datum_t *certificate, const gnutls_datum_t *key)
{
    unsigned length = MAX_CHAIN;
    int problem =
        gnutls_pcert_list_import_x509_raw(identity->chain, &length, certificate, GNUTLS_X509_FMT_PEM, 0);

    if (problem < 0)
        return problem;
    identity->chain_length = length;
    problem = gnutls_privkey_init(&identity->key);
    if (problem < 0)
        return problem;
    return gnutls_privkey_import_x509_raw(identity->key, key, GNUTLS_X509_FMT_PEM, NULL, 0);
}

static enum status load(struct arena *scratch, const char *certificate_path, const char *key_path,
                        struct identity **out, struct error *err)
{
    gnutls_datum_t certificate, key;

    /* A key that was pasted in place of its path must not be quoted in the message about a missing file. */
    if (strstr(certificate_path, "-----BEGIN") || strstr(key_path, "-----BEGIN"))
        return error_set(err, STATUS_INVALID, "tls.certificate and tls.key take the paths of files");
    TRY_IN(read_pem(scratch, certificate_path, &certificate, err), "tls.certificate");
    TRY_IN(read_pem(scratch, key_path, &key, err), "tls.key");

    int problem = check_pair(&certificate, &key);
    if (problem >= 0) {
        *out = ARENA_NEW(&loaded, struct identity);
        arena_defer(&loaded, release, *out);
        problem = import(*out, &certificate, &key);
    }
    if (problem < 0)
        return error_set(err, STATUS_INVALID,
                         "%s and %s must be a PEM certificate and its unencrypted key: %s", certificate_path,
                         key_path, gnutls_strerror(problem));
    return STATUS_OK;
}

enum status identity_load(const char *certificate_path, const char *key_path, struct identity **out,
                          struct error *err)
{
    struct arena scratch = {0};
    enum status status = load(&scratch, certificate_path, key_path, out, err);

    arena_release(&scratch);
    return status;
}

void identity_use(struct identity *identity)
{
    current = identity;
}

int identity_retrieve(gnutls_session_t session, const gnutls_datum_t *authorities, int authority_count,
                      const gnutls_pk_algorithm_t *algorithms, int algorithm_count, gnutls_pcert_st **chain,
                      unsigned *chain_length, gnutls_privkey_t *key)
{
    struct identity *identity = current;

    (void)session, (void)authorities, (void)authority_count, (void)algorithms, (void)algorithm_count;
    *chain = identity->chain;
    *chain_length = identity->chain_length;
    *key = identity->key;
    return 0;
}

void identities_clear(void)
{
    current = NULL;
    arena_release(&loaded);
}
