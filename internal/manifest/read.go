// Package manifest reads Kubernetes-style files, however they were saved, and says on which line they are wrong.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the objects of a YAML or JSON stream, with Lists opened and empty documents left out.
func Read(file string, input io.Reader) ([]Document, Problems) {
	text, err := readText(input)
	if err != nil {
		return nil, Problems{{File: file, Text: err.Error()}}
	}
	r := reader{file: file, sizes: map[*yaml.Node]size{}}
	for _, part := range splitJSON(text) {
		r.parse(part)
	}
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return r.documents, nil
}

// ReadValue reads one document that is no object, such as settings in an annotation. It is nil if the text is empty.
func ReadValue(place, text string) (*Document, Problems) {
	r := reader{file: place, sizes: map[*yaml.Node]size{}, bare: true}
	for _, part := range splitJSON([]byte(text)) {
		r.parse(part)
	}
	if len(r.documents) > 1 {
		r.problems = append(r.problems, r.documents[1].Problem("", "there must be only one document: take out the ---"))
	}
	if len(r.problems) > 0 || len(r.documents) == 0 {
		return nil, r.problems
	}
	return &r.documents[0], nil
}

// readText gives UTF-8 with plain line ends. PowerShell's > writes UTF-16 with a byte order mark.
func readText(input io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(input, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB: %s", maxBytes>>20, giveLess)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("it is not text (%w): save it as UTF-8", err)
	}
	// Files that were joined with cat have a mark each.
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\n\ufeff"), []byte("\n"))
	return data, checkItems(data)
}

// A part is YAML that begins so many lines into its file.
type part struct {
	text   []byte
	offset int
}

var jsonEscape = regexp.MustCompile(`\\\\|\\/|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// splitJSON deals with what JSON allows and YAML does not: one value after another, leading tabs, and two escapes.
func splitJSON(text []byte) (parts []part) {
	decoder, line, counted := json.NewDecoder(bytes.NewReader(text)), 0, 0
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return parts
		}
		if err != nil || value[0] != '{' && value[0] != '[' || len(parts) > maxDocuments {
			return []part{{text: text}}
		}
		start := int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		parts = append(parts, part{offset: line, text: jsonEscape.ReplaceAllFunc(bytes.ReplaceAll(value, []byte("\t"), []byte(" ")), unescape)})
	}
}

func unescape(escape []byte) []byte {
	var character string
	if string(escape) == `\\` || json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
		return escape
	}
	return []byte(character)
}

type reader struct {
	file      string
	documents []Document
	problems  Problems
	// sizes is of the nodes that aliases refer to, and total of all that has been read.
	sizes map[*yaml.Node]size
	total size
	seen  int
	// bare is set if documents have no apiVersion and kind.
	bare bool
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func (r *reader) parse(p part) {
	for decoder := yaml.NewDecoder(bytes.NewReader(p.text)); ; {
		var root yaml.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			r.problems = append(r.problems, r.syntaxProblem(err, p))
			return
		}
		if err := r.checkLimits(&root, p.offset); err != nil {
			r.problems = append(r.problems, Problem{File: r.file, Line: root.Line, Text: err.Error()})
			return
		}
		for _, node := range root.Content {
			r.collect(node, "", "")
		}
	}
}

func (r *reader) syntaxProblem(err error, p part) Problem {
	problem := Problem{File: r.file, Text: "it is not YAML or JSON (" + syntaxError.ReplaceAllString(err.Error(), "") + "): "}
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		problem.Line, _ = strconv.Atoi(match[1]) // else there is no line to give
		problem.Line += p.offset
	}
	switch {
	case strings.Contains(err.Error(), "max depth"):
		problem.Text = errTooDeep.Error()
	case bytes.Contains(p.text, []byte{0}):
		problem.Text += "save it as UTF-8, or as UTF-16 with a byte order mark"
	case bytes.Contains(p.text, []byte("{{ ")), bytes.Contains(p.text, []byte("{{-")):
		problem.Text += "if it is a chart's template, give the output of `helm template`"
	case bytes.Contains(p.text, []byte("\n\t")):
		problem.Text += "indent with spaces, not tabs"
	default:
		problem.Text += "check the indentation, quotes and brackets from there on"
	}
	return problem
}

// collect takes the type of a DeploymentList's items from the list, as the API server leaves it out of them.
func (r *reader) collect(node *yaml.Node, apiVersion, kind string) {
	document := Document{File: r.file, root: resolve(node)}
	if isNull(document.root) {
		return
	}
	document.APIVersion, document.Kind = cmp.Or(document.Text("apiVersion"), apiVersion), cmp.Or(document.Text("kind"), kind)
	document.Name, document.Namespace = document.Text("metadata", "name"), document.Text("metadata", "namespace")
	switch items := document.find("items"); {
	case r.bare:
		r.documents = append(r.documents, document)
	case document.root.Kind == yaml.SequenceNode:
		for _, item := range document.root.Content {
			r.collect(item, "", "")
		}
	case strings.HasSuffix(document.Kind, "List") && items != nil:
		for _, item := range items.Content {
			r.collect(item, document.APIVersion, strings.TrimSuffix(document.Kind, "List"))
		}
	case document.APIVersion == "" || document.Kind == "":
		r.problems = append(r.problems,
			document.Problem("", "this has no apiVersion and kind: start each document with both, and put --- between documents"))
	default:
		r.documents = append(r.documents, document)
	}
}
