// Package input turns the files that users give into requests. Whatever their kind, the workflows get one form.
package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Documents are the objects of all files, in order.
type Documents []manifest.Document

// Read takes files, folders of them, and - for stdin. There may be no path at all.
func Read(paths []string, stdin io.Reader) (all Documents, _ error) {
	var problems manifest.Problems
	for _, path := range slices.Compact(expand(paths)) {
		documents, found := readOne(path, stdin)
		all, problems = append(all, documents...), append(problems, found...)
	}
	if len(paths) > 0 && len(problems) == 0 && len(all) == 0 {
		problems = manifest.Problems{{File: strings.Join(names(paths), ", "), Text: "it is empty: check the command that made it"}}
	}
	return all, refusal(problems)
}

func names(paths []string) (names []string) {
	for _, path := range paths {
		if path == "-" {
			path = "stdin"
		}
		names = append(names, path)
	}
	return names
}

// expand goes one level into a folder, as kubectl does.
func expand(paths []string) (files []string) {
	for _, path := range paths {
		entries, err := os.ReadDir(path)
		if err != nil || path == "-" {
			files = append(files, path)
			continue
		}
		for _, entry := range entries {
			isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name()))
			if isManifest && !entry.IsDir() && !strings.HasPrefix(entry.Name(), "kustomization.") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files
}

func readOne(path string, stdin io.Reader) ([]manifest.Document, manifest.Problems) {
	if path == "-" {
		return manifest.Read("stdin", stdin)
	}
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, manifest.Problems{{File: path, Text: failure.Err.Error() + ": give -f a YAML or JSON file, or - for stdin"}}
	}
	defer func() { _ = file.Close() }() // it is only read
	return manifest.Read(path, file)
}

func refusal(problems manifest.Problems) error {
	return verdict.Refusal(spec.CauseInvalid, problems.Lines()...).Err()
}

// checkNamespace refuses a flag that contradicts the file, as kubectl does.
func checkNamespace(document manifest.Document, flag string) manifest.Problems {
	if flag == "" || cmp.Or(document.Namespace, flag) == flag {
		return nil
	}
	return problemAt(document, "metadata.namespace", "%s is in namespace %s, and not in %s: leave out one of the two",
		document, document.Namespace, flag)
}

func problemAt(document manifest.Document, path, format string, args ...any) manifest.Problems {
	return manifest.Problems{document.Problem(path, format, args...)}
}

// problem is about the input as a whole, and so has no line.
func (d Documents) problem(format string, args ...any) manifest.Problems {
	return manifest.Problems{{File: d[0].File, Text: fmt.Sprintf(format, args...)}}
}
