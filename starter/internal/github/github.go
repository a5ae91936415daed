// Package github tells a GitHub Actions job how its rollout went.
package github

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/report"
)

const maxValueLength = 1000

// Running reports whether this is a step of such a job.
func Running() bool { return os.Getenv("GITHUB_ACTIONS") == "true" }

// Name gives later steps the rollout's names at once, so that one of them can abort it if the job is cancelled.
func Name(status spec.Status) error {
	return output([][2]string{{"id", status.ID}, {"namespace", status.Namespace}, {"deployment", status.Deployment}})
}

// Conclude writes the outputs and the job's summary, and to the log an annotation unless all is well.
func Conclude(log io.Writer, status spec.Status) error {
	var summary bytes.Buffer
	err := report.Markdown(&summary, status, time.Now())
	if status.Outcome.ExitCode() != 0 && status.Outcome != spec.Running {
		escape := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
		message := escape.Replace(strings.Join(append([]string{status.Reason}, status.Details...), "\n"))
		_, logErr := fmt.Fprintf(log, "::error title=Rollout %s::%s\n", cmp.Or(status.Outcome, "error"), message)
		err = errors.Join(err, logErr)
	}
	result := [][2]string{{"outcome", string(status.Outcome)}, {"cause", string(status.Cause)}, {"reason", status.Reason}}
	return errors.Join(err, Name(status), output(result), appendTo("GITHUB_STEP_SUMMARY", summary.String()))
}

// output keeps each value on one line, so that none can set another.
func output(values [][2]string) error {
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintf(&text, "%s=%s\n", value[0], words.Line(value[1], maxValueLength))
	}
	return appendTo("GITHUB_OUTPUT", text.String())
}

func appendTo(variable, text string) error {
	if os.Getenv(variable) == "" {
		return nil
	}
	file, err := os.OpenFile(os.Getenv(variable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// Log escapes "##[", which the runner takes for a command anywhere in a line. "::" must start a line, which no quoted text does.
type Log struct{ io.Writer }

func (l Log) Write(data []byte) (int, error) {
	_, err := l.Writer.Write(bytes.ReplaceAll(data, []byte("##["), []byte(`#\u0023[`))) // in JSON that is still the same text
	return len(data), err
}
