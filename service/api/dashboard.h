/* The files of dashboard/, which cmake/Embedding.cmake turns into C. */
#pragma once

struct dashboard_file {
    const char *name;
    const char *text;
};

/* Ends with a zeroed entry. */
extern const struct dashboard_file dashboard_files[];
