package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

const (
	modulePath  = "github.com/postern/postern"
	walkthrough = "From an order to an invoice"
)

var savedAs = regexp.MustCompile("Save this as `([^`]+)`:\\s*$")

// newcomer follows the getting-started page in a folder outside the repository.
type newcomer struct {
	dir string
	env []string
}

func (n newcomer) shell(script string) rig.Command {
	return rig.Command{Path: "bash", Args: []string{"-euc", script}, Dir: n.dir, Env: n.env}
}

// followGuide does what the walkthrough says with this binary, on Postgres and Apache Kafka. A block that is saved
// becomes a file, one of shell is run, and one of text is what the last command comes to print.
func followGuide(t *testing.T, postern string) newcomer {
	name, registry := rig.Name(t), rig.FreeAddr(t)
	n := newcomer{t.TempDir(), []string{
		"PATH=" + filepath.Dir(postern) + ":" + filepath.Dir(rig.Psql(t)) + ":" + os.Getenv("PATH"),
		"CLONE=" + rig.Path(t, "."),
		"POSTERN_DATABASE=" + rig.Database(t),
		"POSTERN_BROKERS=" + strings.Join(rig.Brokers(t), ","),
		"POSTERN_REGISTRY=http://" + registry,
	}}
	rig.Start(t, n.shell("exec postern registry --listen "+registry))
	// The broker is shared, so the topic and the group get names of their own.
	own := strings.NewReplacer("shop.orders.v1", name+".orders.v1", `Name: "billing"`, `Name: "`+name+`"`)

	var last string
	awaited := 0
	for _, block := range guideSection(t, walkthrough) {
		code := own.Replace(block.code)
		switch file := savedAs.FindStringSubmatch(block.lead); {
		case file != nil:
			path := filepath.Join(n.dir, file[1])
			rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o750))
			rig.Check(t, os.WriteFile(path, []byte(code), 0o600))
		case block.language == "sh":
			for last = range strings.Lines(code) {
				if program, background := strings.CutSuffix(last, "&\n"); background {
					rig.Start(t, n.shell("exec "+program))
				} else {
					rig.Output(t, n.shell(last))
				}
			}
		case block.language == "text":
			rig.Eventually(t, last+"prints "+code, func() bool { return rig.Output(t, n.shell(last)) == code })
			awaited++
		default:
			t.Fatalf("the walkthrough has a block that is neither saved, run nor printed:\n%s", code)
		}
	}
	if awaited == 0 {
		t.Fatal("the walkthrough shows no result")
	}
	if printed := rig.Output(t, n.shell(last)); !strings.Contains(printed, `"verified"`) {
		t.Errorf("%sshows no verified event:\n%s", last, printed)
	}
	return n
}

// packages returns what these link from outside the standard library.
func (n newcomer) packages(t *testing.T, patterns string) []string {
	return strings.Fields(rig.Output(t, n.shell("go list -deps -f '{{if not .Standard}}{{.ImportPath}}{{end}}' "+patterns)))
}

func TestGettingStarted(t *testing.T) {
	n := followGuide(t, rig.Postern(t))

	t.Run("generated events need only the standard library", func(t *testing.T) {
		if got, want := n.packages(t, "./events"), []string{modulePath + "/schemas", "shop/events"}; !slices.Equal(got, want) {
			t.Errorf("linked %v, want %v", got, want)
		}
	})
	const heavy = `prometheus|otel/(sdk|exporters)|grpc|aws|azure|cloud\.google|oauth2|goose|migrate|kong`
	for _, c := range []struct{ name, patterns, banned string }{
		{"publishing links no Kafka client", "./order " + modulePath + "/producer/producertest", "franz-go|kafka|sarama"},
		{"no library links metrics, cloud or migration code", "./... " + modulePath + "/{producer/producertest,consumer/consumertest}", heavy},
	} {
		t.Run(c.name, func(t *testing.T) {
			if found := slices.DeleteFunc(n.packages(t, c.patterns), func(path string) bool {
				return !regexp.MustCompile(c.banned).MatchString(path)
			}); len(found) > 0 {
				t.Errorf("linked %v", found)
			}
		})
	}
}

// The README's examples run because the walkthrough's programs hold them word for word.
func TestReadmeExamplesAreInTheWalkthrough(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	examples := slices.DeleteFunc(codeBlocks(readPage(t, "README.md")), func(b codeBlock) bool { return b.language != "go" })
	if len(examples) == 0 {
		t.Fatal("the README has no example")
	}
	for _, example := range examples {
		if !slices.ContainsFunc(guideSection(t, walkthrough), func(b codeBlock) bool { return strings.Contains(words(b.code), words(example.code)) }) {
			t.Errorf("no program of docs/start.md holds this example of the README:\n%s", example.code)
		}
	}
}
