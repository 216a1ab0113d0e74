/*
 * Loads and attaches each program of each object by itself, with libbpf. It prints a line of JSON
 * for each: how that went, and the value in each instruction after the relocations.
 * It is for guests only.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libbpf.h"

static void print_values(const struct bpf_program *program)
{
	const struct bpf_insn *code = bpf_program__insns(program);

	for (size_t at = 0; at < bpf_program__insn_cnt(program); at++) {
		unsigned long long value = (unsigned)code[at].imm;

		if (code[at].code == (BPF_LD | BPF_IMM | BPF_DW))
			value |= (unsigned long long)code[at + 1].imm << 32;
		else if (BPF_CLASS(code[at].code) <= BPF_STX)
			value = (unsigned short)code[at].off;
		/* libbpf turns what it cannot relocate into a call. */
		if (code[at].code == (BPF_JMP | BPF_CALL))
			printf("%snull", at ? "," : "");
		else
			printf("%s%llu", at ? "," : "", value);
	}
}

static int attaches(struct bpf_program *program)
{
	struct bpf_link *link;

	/* With no target in the section's name, there is nothing to attach to. */
	if (!strchr(bpf_program__section_name(program), '/'))
		return 1;
	link = bpf_program__attach(program);
	if (!link)
		return errno == EOPNOTSUPP && !strstr(bpf_program__section_name(program), "probe");
	bpf_link__destroy(link);
	return 1;
}

static void try(const char *path, const char *name)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *wanted = bpf_object__find_program_by_name(object, name), *program;
	const char *outcome;

	/* The programs of a struct_ops come together or not at all. */
	if (bpf_program__type(wanted) != BPF_PROG_TYPE_STRUCT_OPS)
		bpf_object__for_each_program(program, object)
			bpf_program__set_autoload(program, program == wanted);
	fprintf(stderr, "== %s %s\n", path, name);
	outcome = bpf_object__load(object) ? "no load" : attaches(wanted) ? "works" : "no attach";
	printf("{\"object\":\"%s\",\"program\":\"%s\",\"outcome\":\"%s\",\"values\":[", path, name, outcome);
	print_values(wanted);
	puts("]}");
	bpf_object__close(object);
}

int main(int count, char **paths)
{
	for (int index = 1; index < count; index++) {
		struct bpf_object *object = bpf_object__open(paths[index]);
		struct bpf_program *program;

		if (!object)
			return 1;
		bpf_object__for_each_program(program, object)
			try(paths[index], bpf_program__name(program));
		bpf_object__close(object);
	}
	return 0;
}
