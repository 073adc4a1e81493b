// SPDX-License-Identifier: GPL-2.0
/* Reads an object file into memory, and finds its sections, symbols and functions there. */
#include <bpf/btf.h>
#include <gelf.h>
#include <sys/stat.h>
#include <test_progs.h>

#include "file.h"

static const char *string_at(struct section strings, size_t offset)
{
	const char *text = strings.data;

	return offset < strings.size && !text[strings.size - 1] ? text + offset : "";
}

/* The tables are edited in place, so they must be where libelf would not have to copy them. */
static bool lies_in(const struct object_file *file, size_t offset, size_t size, size_t alignment)
{
	return offset <= file->size && size <= file->size - offset && !(offset % alignment);
}

static size_t count_sections(const struct object_file *file, size_t *names)
{
	Elf *elf = elf_version(EV_CURRENT) ? elf_memory(file->image, file->size) : NULL;
	const Elf64_Ehdr *header = elf ? elf64_getehdr(elf) : NULL;
	size_t n = 0;

	if (!header || header->e_machine != EM_BPF ||
	    header->e_ident[EI_DATA] != (htonl(1) == 1 ? ELFDATA2MSB : ELFDATA2LSB) ||
	    elf_getshdrnum(elf, &n) || elf_getshdrstrndx(elf, names) || *names >= n ||
	    !lies_in(file, header->e_shoff, n * sizeof(Elf64_Shdr), sizeof(__u64)))
		n = 0;
	elf_end(elf);
	return n;
}

static void find_sections(struct object_file *file)
{
	size_t names = 0, n = count_sections(file, &names), i;
	struct section *section;
	Elf64_Shdr *header;
	bool is_table;

	for (i = 0; i < n; i++) {
		header = (Elf64_Shdr *)(file->image + ((Elf64_Ehdr *)file->image)->e_shoff) + i;
		is_table = header->sh_type == SHT_SYMTAB || header->sh_type == SHT_REL ||
			   header->sh_flags & SHF_EXECINSTR;
		section = APPEND(file->sections, file->nr_sections);
		section->header = header;
		if (header->sh_type != SHT_NOBITS &&
		    lies_in(file, header->sh_offset, header->sh_size, is_table ? 8 : 1)) {
			section->data = file->image + header->sh_offset;
			section->size = header->sh_size;
		}
	}
	for (section = file->sections; section < file->sections + n; section++) {
		section->name = string_at(file->sections[names], section->header->sh_name);
		if (section->header->sh_type == SHT_SYMTAB && section->header->sh_link < n) {
			file->symbols = section->data;
			file->nr_symbols = section->size / sizeof(Elf64_Sym);
			file->symbol_names = file->sections[section->header->sh_link];
		}
	}
}

static void find_functions(struct object_file *file)
{
	const struct section *section;
	const Elf64_Sym *symbol;

	for (symbol = file->symbols; symbol < file->symbols + file->nr_symbols; symbol++) {
		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
		    symbol->st_shndx >= file->nr_sections)
			continue;
		section = &file->sections[symbol->st_shndx];
		if (!(section->header->sh_flags & SHF_EXECINSTR) ||
		    symbol->st_value % sizeof(struct bpf_insn) ||
		    symbol->st_value >= section->size ||
		    symbol->st_size > section->size - symbol->st_value)
			continue;
		*APPEND(file->functions, file->nr_functions) = (struct code){
			.name = file__symbol_name(file, symbol),
			.section = section->name + (*section->name == '?'),
			.symbol = symbol,
		};
	}
}

/* Read, and not mapped, so that a build which replaces the file meanwhile changes nothing. */
int file__read(struct object_file *file, const char *path)
{
	FILE *in = fopen(path, "re");
	struct section btf;
	struct stat st;
	int err = 0;

	*file = (struct object_file){ .path = path };
	if (!in)
		return -errno;
	if (fstat(fileno(in), &st) || !(file->image = malloc(st.st_size + 1)))
		err = -errno;
	else
		file->size = fread(file->image, 1, st.st_size, in);
	if (ferror(in))
		err = -errno;
	fclose(in);
	if (err || !file->image)
		return err;

	find_sections(file);
	find_functions(file);
	btf = file__section(file, ".BTF");
	file->btf = btf.size ? btf__new(btf.data, btf.size) : NULL;
	return 0;
}

void file__free(struct object_file *file)
{
	size_t i;

	for (i = 0; i < file->nr_functions; i++) {
		names__free(&file->functions[i].maps);
		names__free(&file->functions[i].calls);
	}
	names__free(&file->pinned);
	names__free(&file->inner_maps);
	btf__free(file->btf);
	free(file->functions);
	free(file->slots);
	free(file->sections);
	free(file->image);
}

struct section file__section(const struct object_file *file, const char *name)
{
	size_t i;

	for (i = 0; i < file->nr_sections; i++)
		if (!strcmp(file->sections[i].name, name))
			return file->sections[i];
	return (struct section){};
}

struct section file__relocations(const struct object_file *file, size_t section)
{
	size_t i;

	for (i = 0; i < file->nr_sections; i++)
		if (file->sections[i].header->sh_type == SHT_REL &&
		    file->sections[i].header->sh_info == section)
			return file->sections[i];
	return (struct section){};
}

const char *file__symbol_name(const struct object_file *file, const Elf64_Sym *symbol)
{
	return string_at(file->symbol_names, symbol->st_name);
}

const Elf64_Sym *file__symbol_of(const struct object_file *file, const Elf64_Rel *relocation)
{
	size_t index = ELF64_R_SYM(relocation->r_info);

	if (index >= file->nr_symbols || file->symbols[index].st_shndx >= file->nr_sections)
		return NULL;
	return &file->symbols[index];
}

struct code *file__function_at(const struct object_file *file, size_t section, size_t offset)
{
	struct code *code;

	for (code = file->functions; code < file->functions + file->nr_functions; code++)
		if (code->symbol->st_shndx == section && code->symbol->st_value == offset)
			return code;
	return NULL;
}

/* A static subprogram of a linked file can have a program's name, so the section must match too. */
struct code *file__code_of(const struct object_file *file, const struct bpf_program *prog)
{
	struct code *code;

	for (code = file->functions; code < file->functions + file->nr_functions; code++)
		if (!strcmp(code->name, bpf_program__name(prog)) &&
		    !strcmp(code->section, bpf_program__section_name(prog)))
			return code;
	return NULL;
}
