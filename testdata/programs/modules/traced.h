/* Only functions marked TRACED get sleds. With -DBY_HAND, any x86-64 compiler makes the sleds of LEAF. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))
#define KEEP() ({ __asm__ volatile("" ::: "memory"); })

#ifdef BY_HAND
#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#if BY_HAND == 2
#define FIELD(label) ".quad " label " - .\n"
#else
#define FIELD(label) ".quad " label "\n"
#endif
#ifndef EXIT_SLED
#define EXIT_SLED "0xc3, 0x2e, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#endif
#define MAP_ENTRY(sled, kind) FIELD(sled) FIELD("1b") ".byte " kind ", 0, " TEXT(BY_HAND) "\n.zero 13\n"
/* An empty function, with a map of version BY_HAND. */
#define LEAF(name) \
  void name(void); \
  __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n.p2align 4\n" #name ":\n" \
          "1: .byte 0xeb, 9, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0, 0x90\n2: .byte " EXIT_SLED "\n" \
          ".size " #name ", . - " #name "\n.section xray_instr_map, \"aw\"\n" \
          MAP_ENTRY("1b", "0") MAP_ENTRY("2b", "1") ".popsection");
#define TRACED __attribute__((noinline))
#else
#define TRACED __attribute__((xray_always_instrument, noinline))
#define LEAF(name) TRACED void name(void) { KEEP(); }
#endif
/* LEAF, for a name that is a macro. */
#define LEAF_NAMED(name) LEAF(name)
