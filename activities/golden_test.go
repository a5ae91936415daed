package activities

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/scaling"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/golden"
)

// heartbeats has the progress from which each activity resumes, perhaps on an upgraded worker.
var heartbeats = map[string]reflect.Type{
	"AwaitPromoted": reflect.TypeFor[observe.StableProgress](),
	"AwaitRestored": reflect.TypeFor[observe.StableProgress](),
	"AwaitRoutes":   reflect.TypeFor[time.Time](),
	"Hold":          reflect.TypeFor[await.HoldProgress](),
	"HoldSize":      reflect.TypeFor[scaling.SizeProgress](),
	"Judge":         reflect.TypeOf((*Activities).Judge).Out(0),
	"WatchBake":     reflect.TypeFor[observe.BakeProgress](),
	"Watch":         reflect.TypeFor[observe.WatchProgress](),
}

func TestSavedPayloadsOfEveryActivityOpenWhole(t *testing.T) {
	declared := declaredMethods(t)
	var payloads []golden.Payload
	for method := range reflect.TypeFor[*Activities]().Methods() {
		add := func(part, name string, of reflect.Type) {
			payloads = append(payloads, golden.Payload{Place: golden.Place{Owner: method.Name, Part: part, Name: name}, Type: of})
		}
		require.Contains(t, declared, method.Name)
		for i, name := range parameterNames(declared[method.Name])[1:] { // the first is the context
			add(fmt.Sprint("argument ", i+1), name, method.Type.In(i+2))
		}
		if method.Type.NumOut() == 2 {
			add("result", "", method.Type.Out(0))
		}
		if progress := heartbeats[method.Name]; progress != nil {
			add("heartbeat", "", progress)
		}
	}
	golden.Check(t, payloads)
}

// No signature shows a heartbeat, so only the source can tell that one is missing from the list.
func TestEveryWaitWithProgressHasItsHeartbeatListed(t *testing.T) {
	listedAs := map[string]string{"awaitReplacement": "AwaitPromoted"}
	var found int
	for _, function := range declaredFunctions(t, "../internal/*/*.go") {
		for node := range ast.Preorder(function) {
			call, isCall := node.(*ast.CallExpr)
			isWait := isCall && slices.Contains([]string{"await.Until", "await.UntilDeadline", "await.With"}, types.ExprString(call.Fun))
			if isWait && !strings.HasPrefix(types.ExprString(call.Args[2]), "&struct{}{") {
				found++
				assert.Contains(t, heartbeats, cmp.Or(listedAs[function.Name.Name], function.Name.Name))
			}
		}
	}
	assert.NotZero(t, found, "this test no longer recognises a wait")
}

func declaredFunctions(t *testing.T, pattern string) (functions []*ast.FuncDecl) {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			if function, isFunc := declaration.(*ast.FuncDecl); isFunc {
				functions = append(functions, function)
			}
		}
	}
	return functions
}

// declaredMethods reads those of Activities from the source, as reflection does not know the names of parameters.
func declaredMethods(t *testing.T) map[string]*ast.FuncDecl {
	methods := map[string]*ast.FuncDecl{}
	for _, method := range declaredFunctions(t, "*.go") {
		if method.Recv != nil && types.ExprString(method.Recv.List[0].Type) == "*Activities" {
			methods[method.Name.Name] = method
		}
	}
	return methods
}

// parameterNames has an empty name for a blank one.
func parameterNames(method *ast.FuncDecl) (names []string) {
	for _, group := range method.Type.Params.List {
		for _, name := range group.Names {
			names = append(names, strings.TrimPrefix(name.Name, "_"))
		}
	}
	return names
}
