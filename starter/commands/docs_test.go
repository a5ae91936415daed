package commands

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/worker/host"
)

const repository = "../../"

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	codeSpan  = regexp.MustCompile("`serin ([^`]*)`")
	// commandLine finds serin wherever a shell, a CI file or Serin's own advice starts a command.
	commandLine = regexp.MustCompile(`(?m)(?:^ *(?:- |\$ )?|[|&;:] |\$\()serin ([^|&;<>#)\n]*)`)
	shellWord   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func wholeProgram() *cobra.Command {
	return rootCommand(nil, &printer{}, &Embedded{WorkerCommand: host.Command})
}

// parse does all that comes before a command runs. A mention in a sentence may leave out the arguments and a last value.
func parse(line string, isMention bool) error {
	var args []string
	for _, word := range shellWord.FindAllString(line, -1) {
		args = append(args, strings.NewReplacer(`"`, "", "'", "").Replace(word))
	}
	command, args, err := wholeProgram().Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	err = command.ParseFlags(args)
	if _, lacksValue := errors.AsType[*pflag.ValueRequiredError](err); isMention && (lacksValue || err == nil && command.Flags().NArg() == 0) {
		return nil
	}
	return cmp.Or(err, command.ValidateArgs(command.Flags().Args()))
}

func TestMistypedCommandLinesDoNotParse(t *testing.T) {
	for _, line := range []string{"rolout shop", "rollout shop --imag a", "rollout shop --hold 5", "status", "status a b", "hpa list"} {
		assert.Error(t, parse(line, false), line)
	}
}

func TestEveryCommandLineInTheDocsParses(t *testing.T) {
	paths, err := filepath.Glob(repository + "docs/*.md")
	require.NoError(t, err)
	lines := 0
	for _, path := range append(paths, repository+"README.md") {
		text := strings.ReplaceAll(readFile(t, path), "\\\n", " ")
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(codeBlock.FindAllString(text, -1), "\n"), -1) {
			lines++
			assert.NoError(t, parse(match[1], false), "%s: serin %s", path, match[1])
		}
		for _, match := range codeSpan.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			assert.NoError(t, parse(match[1], true), "%s: serin %s", path, match[1])
		}
	}
	assert.Greater(t, lines, 50, "the pattern must still find the command lines")
}

func TestEveryExampleInTheHelpParses(t *testing.T) {
	for commands := []*cobra.Command{wholeProgram()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		for _, match := range commandLine.FindAllStringSubmatch(commands[0].Example, -1) {
			assert.NoError(t, parse(match[1], false), "serin %s", match[1])
		}
	}
}

// causes reads the source, since constants cannot be listed at run time. The kind of a failed check is a cause too.
func causes(t *testing.T) (all []string) {
	paths, err := filepath.Glob(repository + "spec/*.go")
	require.NoError(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if constant, ok := node.(*ast.ValueSpec); ok && slices.Contains([]string{"Cause", "CheckKind"}, fmt.Sprint(constant.Type)) {
				for _, value := range constant.Values {
					all = append(all, strings.Trim(value.(*ast.BasicLit).Value, `"`))
				}
			}
		}
	}
	return all
}

func TestEveryCauseHasATroubleshootingEntry(t *testing.T) {
	page, all := readFile(t, repository+"docs/troubleshooting.md"), causes(t)

	assert.Subset(t, all, []string{string(spec.CauseCrash), string(spec.CheckErrors)})
	assert.Empty(t, slices.DeleteFunc(all, func(cause string) bool { return strings.Contains(page, "\n| `"+cause+"` |") }))
}
