#include "catalog/cards.h"

#include <string.h>

/* The count is the driver's, and sets how K is split. So a name that is sold with several counts,
 * such as the RTX 3080's, is left out. An MI250 is two devices, and RDNA's count is of WGPs. */
/* clang-format off */
static const tlmi_card cards[] = {
    {"v100", "sm_70", 80},          {"v100s", "sm_70", 80},           {"titan-v", "sm_70", 80},
    {"t4", "sm_75", 40},            {"rtx2080ti", "sm_75", 68},       {"titan-rtx", "sm_75", 72},
    {"a100", "sm_80", 108},         {"a800", "sm_80", 108},           {"a30", "sm_80", 56},
    {"a10", "sm_86", 72},           {"a10g", "sm_86", 80},            {"a40", "sm_86", 84},
    {"rtx-a4000", "sm_86", 48},     {"rtx-a5000", "sm_86", 64},       {"rtx-a6000", "sm_86", 84},
    {"rtx3060", "sm_86", 28},       {"rtx3060ti", "sm_86", 38},       {"rtx3070", "sm_86", 46},
    {"rtx3070ti", "sm_86", 48},     {"rtx3080ti", "sm_86", 80},       {"rtx3090", "sm_86", 82},
    {"rtx3090ti", "sm_86", 84},
    {"l4", "sm_89", 58},            {"l20", "sm_89", 92},             {"l40", "sm_89", 142},
    {"l40s", "sm_89", 142},         {"rtx4000-ada", "sm_89", 48},     {"rtx5000-ada", "sm_89", 100},
    {"rtx6000-ada", "sm_89", 142},  {"rtx4060", "sm_89", 24},         {"rtx4060ti", "sm_89", 34},
    {"rtx4070", "sm_89", 46},       {"rtx4070-super", "sm_89", 56},   {"rtx4070ti", "sm_89", 60},
    {"rtx4070ti-super", "sm_89", 66}, {"rtx4080", "sm_89", 76},       {"rtx4080-super", "sm_89", 80},
    {"rtx4090", "sm_89", 128},      {"rtx4090d", "sm_89", 114},
    {"h100", "sm_90", 132},         {"h100-pcie", "sm_90", 114},      {"h100-nvl", "sm_90", 132},
    {"h800", "sm_90", 132},         {"h800-pcie", "sm_90", 114},      {"h20", "sm_90", 78},
    {"h200", "sm_90", 132},         {"h200-nvl", "sm_90", 132},       {"gh200", "sm_90", 132},
    {"b200", "sm_100", 148},        {"b300", "sm_103", 148},
    {"rtx5060", "sm_120", 30},      {"rtx5060ti", "sm_120", 36},      {"rtx5070", "sm_120", 48},
    {"rtx5070ti", "sm_120", 70},    {"rtx5080", "sm_120", 84},        {"rtx5090", "sm_120", 170},
    {"rtx-pro6000", "sm_120", 188}, {"gb10", "sm_121", 48},
    {"mi100", "gfx908", 120},
    {"mi210", "gfx90a", 104},       {"mi250", "gfx90a", 104},         {"mi250x", "gfx90a", 110},
    {"mi300a", "gfx942", 228},      {"mi300x", "gfx942", 304},        {"mi325x", "gfx942", 304},
    {"mi350x", "gfx950", 256},      {"mi355x", "gfx950", 256},
    {"rx7900xtx", "gfx1100", 48},   {"rx7900xt", "gfx1100", 42},      {"rx7900gre", "gfx1100", 40},
    {"w7900", "gfx1100", 48},       {"w7800", "gfx1100", 35},
    {"rx7800xt", "gfx1101", 30},    {"rx7700xt", "gfx1101", 27},      {"w7700", "gfx1101", 24},
    {"rx7600", "gfx1102", 16},      {"rx7600xt", "gfx1102", 16},
    {"780m", "gfx1103", 6},         {"890m", "gfx1150", 8},           {"8060s", "gfx1151", 20},
    {"rx9060xt", "gfx1200", 16},
    {"rx9070", "gfx1201", 28},      {"rx9070xt", "gfx1201", 32},      {"r9700", "gfx1201", 32},
};
/* clang-format on */

const char *tlm_card_name(int32_t index) {
    return index >= 0 && index < COUNT_OF(cards) ? cards[index].name : NULL;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c | 32) >= 'a' && (c | 32) <= 'z';
}

/* The next run of letters and digits, which is empty at the end. Bytes beyond ASCII stay in it. */
static tlmi_word next_token(const char **cursor, const char *end) {
    tlmi_word token = {0, *cursor};
    for (; *cursor < end; ++*cursor)
        if (is_digit(**cursor) || is_letter(**cursor) || **cursor & 0x80)
            token.length++;
        else if (token.length)
            break;
        else
            token.start++;
    return token;
}

static bool is_idle(tlmi_word token) {
    static const char idle[][12] = {
        "nvidia", "geforce",  "tesla",  "amd",         "radeon",  "instinct",  "ai",
        "tm",     "graphics", "server", "workstation", "edition", "blackwell", "generation",
        "oam",    "sxm",      "sxm2",   "sxm3",        "sxm4",    "sxm5",      "sxm6",
        "hbm2e",  "hbm3",     "hbm3e",  "dual",        "slot",    "gb"};
    for (int i = 0; i < COUNT_OF(idle); i++)
        if ((*token.start | 32) == *idle[i] && tlmi_word_is(token, idle[i]))
            return true;
    return false;
}

/* "80GB", "144G", or a number before "GB". */
static bool is_memory(tlmi_word token, tlmi_word next) {
    int digits = 0;
    while (digits < token.length && is_digit(token.start[digits]))
        digits++;
    tlmi_word unit = {token.length - digits, token.start + digits};
    return digits && (tlmi_word_is(unit.length ? unit : next, "gb") || tlmi_word_is(unit, "g"));
}

void tlmi_plain_name(tlmi_word name, char plain[PLAIN_NAME_BYTES]) {
    /* PCI's list has the chip, and then the card in brackets. */
    const char *bracket = memchr(name.start, '[', (size_t)name.length);
    const char *cursor = bracket ? bracket : name.start, *end = name.start + name.length;
    int length = 0;
    for (tlmi_word token = next_token(&cursor, end), next; token.length; token = next) {
        next = next_token(&cursor, end);
        if (is_idle(token) || is_memory(token, next) || (!length && tlmi_word_is(token, "pro")))
            continue;
        if (length + token.length >= PLAIN_NAME_BYTES) {
            length = 0;
            break;
        }
        for (int i = 0; i < token.length; i++)
            plain[length++] = (char)(token.start[i] | (is_letter(token.start[i]) ? 32 : 0));
    }
    plain[length] = 0;
}

static const char *past_punctuation(const char *text) {
    return text + (*text == '-' || *text == '_');
}

const char *tlmi_skip_name(const char *text, const char *name) {
    static const char optional[][4] = {"rtx", "rx", "x86"};
    for (int i = 0; *text != *name && i < COUNT_OF(optional); i++)
        if (*name == *optional[i] && !strncmp(name, optional[i], strlen(optional[i])))
            name += strlen(optional[i]);
    for (;; name++, text++) {
        name = past_punctuation(name);
        text = past_punctuation(text);
        if (!*name || *name != *text)
            return *name ? NULL : text;
    }
}

/* A card's PCIe form has its own row wherever its count differs. */
const tlmi_card *tlmi_find_card(const char *plain) {
    const tlmi_card *other_form = NULL;
    for (const tlmi_card *card = cards; card < cards + COUNT_OF(cards); card++) {
        const char *rest = tlmi_skip_name(plain, card->name);
        if (rest && !*rest)
            return card;
        if (rest && !strcmp(rest, "pcie"))
            other_form = card;
    }
    return other_form;
}
