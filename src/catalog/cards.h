/* Cards, which stand for a target and a number of multiprocessors, and how people spell both. */
#ifndef TLMI_CARDS_H
#define TLMI_CARDS_H

#include "catalog/catalog.h"

typedef struct {
    char name[16], target[8];
    int multiprocessors;
} tlmi_card;

enum { PLAIN_NAME_BYTES = 32 };

/* A name's letters and digits in lower case, less the words that tell no two cards apart. It is
 * empty if that is too long. */
void tlmi_plain_name(tlmi_word name, char plain[PLAIN_NAME_BYTES]);

/* What follows `name` at the start of `text`, or null. Neither's punctuation counts, nor a family's
 * prefix that `text` leaves out, as in "4090" or "avx2". */
const char *tlmi_skip_name(const char *text, const char *name);

const tlmi_card *tlmi_find_card(const char *plain);

#endif
