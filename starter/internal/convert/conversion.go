// Package convert has what the converters of other tools' files share. Its subpackages know one tool each.
//
// A converter lists what it leaves out or changes, and refuses where that would make the rollout less safe than its source.
package convert

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Conversion is a rollout that is made from another tool's objects. It may be used only if it has no Problems.
type Conversion struct {
	// Source is the object that says how to release.
	Source  manifest.Document
	Request spec.Request
	// Deployment is nil if the user already has one.
	Deployment *appsv1.Deployment
	Problems   manifest.Problems

	notes manifest.Problems
	input []manifest.Document
	// read has the documents that have been decoded.
	read []manifest.Document
	// server is where the queries go. It is nil until there is one.
	server *Server
}

// Start begins to convert one object of the input. Namespace is for the objects that name none, and may be empty.
func Start(source manifest.Document, input []manifest.Document, namespace string) *Conversion {
	return &Conversion{Source: source, input: input, Request: spec.Request{Namespace: cmp.Or(source.Namespace, namespace)}}
}

// Note lists something that is left out or changed, and does no harm.
func (c *Conversion) Note(at Place, format string, args ...any) {
	c.notes = append(c.notes, at.problem(format, args...))
}

// Refuse reports something that cannot be converted safely. The text gives the reason and the fix.
func (c *Conversion) Refuse(at Place, format string, args ...any) {
	if problem := at.problem(format, args...); !slices.Contains(c.Problems, problem) {
		c.Problems = append(c.Problems, problem)
	}
}

func (c *Conversion) isRefused(at Place) bool {
	here := at.problem("")
	return slices.ContainsFunc(c.Problems, func(other manifest.Problem) bool { return other.File == here.File && other.Line == here.Line })
}

// Notes gives each note as one line. Unlike a list of problems, it is never cut short.
func (c *Conversion) Notes() (lines []string) {
	const maxLength = 2000
	for _, note := range slices.SortedFunc(slices.Values(c.notes), byPlace) {
		lines = append(lines, words.Line(fmt.Sprintf("%s:%d: %s", note.File, note.Line, note.Text), maxLength))
	}
	return slices.Compact(lines)
}

func byPlace(a, b manifest.Problem) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
}

// All returns the input's objects of this name that may be in the namespace. An empty namespace may be any.
func (c *Conversion) All(group, kind, namespace, name string) []manifest.Document {
	return slices.DeleteFunc(slices.Clone(c.input), func(d manifest.Document) bool {
		elsewhere := d.Namespace != "" && namespace != "" && d.Namespace != namespace
		return d.Group() != group || d.Kind != kind || d.Name != name || elsewhere
	})
}

// Find returns the template that a reference names. It refuses unless the input has exactly one.
func (c *Conversion) Find(at Place, group, kind, namespace, name string) (_ manifest.Document, found bool) {
	switch all := c.All(group, kind, namespace, name); len(all) {
	case 0:
		c.Refuse(at, "%s %s is not in the input, so its checks would be lost: give its file or folder with another -f", kind, name)
	case 1:
		return all[0], true
	default:
		c.Refuse(at, "%s %s is in the input twice, at %s and %s: keep one", kind, name, all[0].Place(), all[1].Place())
	}
	return manifest.Document{}, false
}

// Finish makes sure that Serin takes the result, and lists what holds for the rollout as a whole.
func (c *Conversion) Finish() *Conversion {
	top := In(c.Source).Key("spec")
	if len(c.Problems) == 0 { // else these would mostly be their consequences
		request := c.Request
		request.Image = "given:later"
		for _, problem := range request.Problems() {
			c.Refuse(top, "the converted rollout is not valid: %s", problem)
		}
	}
	queries := slices.ContainsFunc(c.Request.Checks, func(check spec.Check) bool { return check.PromQL != nil && !check.Advisory })
	if steps := c.Request.Steps; queries && len(steps) > 0 && steps[0].Weight == 0 {
		c.Note(top, "queries also judge the first step, which has no users: without test traffic it may end inconclusive")
	}
	c.noteOtherObjects()
	return c
}

func (c *Conversion) noteOtherObjects() {
	for _, document := range c.input {
		if !slices.Contains(c.read, document) {
			c.Note(In(document), "%s is not part of the conversion", document)
		}
	}
}
