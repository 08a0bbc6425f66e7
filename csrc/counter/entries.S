/* The routines that instrumented code calls. Arguments come on the stack, under the red zone, and every
   register is left as it was. The C behind them is built to touch no vector register. */
    .text

.macro enter name
    .globl \name
    .hidden \name
\name:
    push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11
.endm

.macro leave_dropping bytes
    pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax
    ret $\bytes
.endm

/* The argument that was pushed last lies above the nine registers and the return address. */
#define LAST 80

    .globl access_entry
    .hidden access_entry
access_entry:
    push %rdi; push %rsi
    mov 32(%rsp), %rdi
    mov 24(%rsp), %rsi
    call simulate_access
    pop %rsi; pop %rdi
    ret $16

enter gather_entry
    mov LAST+16(%rsp), %rdi
    mov LAST(%rsp), %rsi
    mov LAST+8(%rsp), %rdx
    mov LAST+24(%rsp), %rcx
    lea LAST+32(%rsp), %r8
    call simulate_gather
leave_dropping 96

enter string_entry
    mov LAST+16(%rsp), %rdi
    mov LAST(%rsp), %rsi
    mov LAST+8(%rsp), %rdx
    call simulate_string
leave_dropping 24

enter tile_entry
    mov LAST+24(%rsp), %rdi
    mov LAST(%rsp), %rsi
    mov LAST+16(%rsp), %rdx
    mov LAST+8(%rsp), %rcx
    call simulate_tile
leave_dropping 32

enter context_entry
    call follow_announcement
leave_dropping 0

enter enter_phase_entry
    mov LAST(%rsp), %rdi
    call enter_phase
leave_dropping 8

enter leave_phase_entry
    call leave_phase
leave_dropping 0

enter count_call_entry
    call count_call
leave_dropping 0

/* These take a number and an address, and keep the flags. */
.macro tracing_entry routine
enter \routine\()_entry
    seto %al
    lahf
    push %rax
    mov LAST+8(%rsp), %rdi
    mov LAST+16(%rsp), %rsi
    call \routine
    pop %rax
    add $127, %al
    sahf
leave_dropping 16
.endm

tracing_entry consider_window
tracing_entry trace_block
tracing_entry trace_access

/* Replaces a jump's target by its instrumented version. The flags may be alive across the jump. */
enter jump_entry
    seto %al
    lahf
    push %rax
    mov LAST+8(%rsp), %rdi
    call instrumented_address
    mov %rax, LAST+8(%rsp)
    pop %rax
    add $127, %al
    sahf
leave_dropping 0

    .section .note.GNU-stack, "", @progbits
