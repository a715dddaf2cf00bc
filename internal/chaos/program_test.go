package chaos

import (
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/postern/postern/internal/rig"
)

// program is a relay, consumer or registry through all of its lives.
type program struct {
	role       string
	command    rig.Command
	toPostgres *rig.Proxy

	mu      sync.Mutex
	lives   []*rig.Process
	running bool // as far as the test means it to be
}

func (w *world) newProgram(role, database, path string, args ...string) *program {
	p := &program{role: role, toPostgres: w.newProxy()}
	p.command = rig.Command{Path: path, Args: append(args, "--database", w.url(p.toPostgres, database))}
	w.t.Cleanup(p.kill)
	return p
}

// process returns the current life, or nil between two.
func (p *program) process() *rig.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.running {
		return nil
	}
	return p.lives[len(p.lives)-1]
}

// died returns the current life if it has ended unasked.
func (p *program) died() *rig.Process {
	if life := p.process(); life != nil && life.Exited() && life == p.process() {
		return life
	}
	return nil
}

// release returns the current life, if any, which may end from now on.
func (p *program) release() *rig.Process {
	life := p.process()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = false
	return life
}

func (p *program) kill() {
	if life := p.release(); life != nil {
		life.Kill()
	}
}

// start starts those of the programs that are not running.
func (w *world) start(programs ...*program) {
	for _, p := range programs {
		if p.process() != nil {
			continue
		}
		if p.role == "consumer" && len(p.lives) == 0 {
			w.createTopic(w.late())
		}
		life, err := rig.Spawn(p.command)
		rig.Check(w.t, err)
		p.mu.Lock()
		p.lives, p.running = append(p.lives, life), true
		p.mu.Unlock()
	}
}

// stop asks programs to end, which they must do cleanly.
func (w *world) stop(programs ...*program) {
	for _, p := range programs {
		life := p.process()
		w.await("the "+p.role+" is up", func() bool { return life.Log() != "" }) // and so handles the signal
		if code := p.release().Terminate(w.t); code != 0 {
			w.t.Fatalf("a %s exited with %d after SIGTERM:\n%s", p.role, code, life.LogTail())
		}
	}
}

// freeze stops a process for a random time up to limit.
func (w *world) freeze(process *rig.Process, limit time.Duration) {
	process.Signal(syscall.SIGSTOP)
	defer process.Signal(syscall.SIGCONT)
	w.linger(limit)
}

// startRegistry tries until it serves, since the registry does not start while its database is away.
func (w *world) startRegistry() {
	w.await("the registry serves", func() bool {
		w.registry.kill()
		w.start(w.registry)
		return w.registry.process().Await(w.t.Context(), "registry is serving") == nil
	})
}

// activity is what a relay's log says that it does.
type activity int

const (
	idle activity = iota
	standingBy
	streaming
	readingAhead
)

const readAheadLine = "reading ahead through SQL"

var activityLines = map[string]activity{
	`msg="waiting for Postgres`: idle, "standing by": standingBy, readAheadLine: readingAhead,
	"msg=streaming": streaming, "streaming again": streaming, "catching up by streaming": streaming,
}

func (p *program) activity() (now activity) {
	life := p.process()
	if life == nil {
		return idle
	}
	log, latest := life.Log(), -1
	for line, a := range activityLines {
		if at := strings.LastIndex(log, line); at > latest {
			now, latest = a, at
		}
	}
	return now
}

// relayThatIs returns a relay with that activity, or nil.
func (w *world) relayThatIs(a activity) *program {
	for _, p := range w.relays {
		if p.activity() == a {
			return p
		}
	}
	return nil
}

// leader waits until a relay streams.
func (w *world) leader() (p *program) {
	w.await("a relay streams", func() bool { p = w.relayThatIs(streaming); return p != nil })
	return p
}

// logged counts how often programs have said something, in all of their lives.
func logged(programs []*program, text string) (n int) {
	for _, p := range programs {
		n += strings.Count(p.log(), text)
	}
	return n
}

func (p *program) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all strings.Builder
	for _, life := range p.lives {
		all.WriteString("--- started\n" + life.Log())
	}
	return all.String()
}
