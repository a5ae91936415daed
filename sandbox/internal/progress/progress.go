// Package progress runs slow commands and shows that they are moving.
// It imports only the standard library, so that it compiles in seconds when nothing is cached.
package progress

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

var (
	interval = 10 * time.Second
	// importPath is the line that `go build -v` prints for each package that it compiles.
	importPath = regexp.MustCompile(`^[\w.~/-]+$`)
)

// Run writes the task to log at the start and then at each interval. The command's own messages appear only in the error.
func Run(cmd *exec.Cmd, task string, log io.Writer) error {
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", task, err)
	}
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(stderr); scanner.Scan(); {
			lines <- scanner.Text()
		}
		_, _ = io.Copy(io.Discard, stderr) // after a line too long to scan, the command must not block
	}()
	_, _ = fmt.Fprintln(log, task)
	var messages []string
	started, ticks, packages, latest := time.Now(), time.Tick(interval), 0, ""
	for {
		select {
		case <-ticks:
			_, _ = fmt.Fprintf(log, "%s: %s%s\n", task, time.Since(started).Round(time.Second), latest)
		case line, open := <-lines:
			switch {
			case !open:
				if err := cmd.Wait(); err != nil {
					return fmt.Errorf("%s: %w\n%s", task, err, strings.Join(messages, "\n"))
				}
				return nil
			case strings.HasPrefix(line, "go: downloading "):
				latest = ", " + strings.TrimPrefix(line, "go: ")
			case importPath.MatchString(line):
				packages++
				latest = fmt.Sprintf(", package %d (%s)", packages, line)
			default:
				messages = append(messages, line)
			}
		}
	}
}
