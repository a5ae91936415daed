package template

import (
	"strings"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxValueLength = 300

// Changes lists the fields that differ, images first, with what may be a password hidden.
func (p Pair) Changes() ([]spec.Change, error) {
	changes, err := diff.Between(p.Old, p.New)
	var images, others []spec.Change
	for _, change := range changes {
		change.Field = strings.TrimPrefix(change.Field, "spec.")
		if strings.HasSuffix(change.Field, "].image") {
			images = append(images, change)
			continue
		}
		change.From, change.To = words.Line(p.Redact(change.From), maxValueLength), words.Line(p.Redact(change.To), maxValueLength)
		others = append(others, change)
	}
	return append(images, others...), err
}
