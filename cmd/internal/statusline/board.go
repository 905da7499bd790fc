package statusline

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// delay keeps quick tasks off the screen.
	delay   = 500 * time.Millisecond
	refresh = 100 * time.Millisecond
)

// A Board shows the oldest of the tasks under way, once that has run for half a second. Its methods are safe from any
// goroutine.
type Board struct {
	mu    sync.Mutex
	line  *Line
	tasks []*Task
}

// Stderr is the board on standard error.
var Stderr = &Board{line: New(os.Stderr)}

// A Task is something that may take long.
type Task struct {
	board        *Board
	what, detail string
	start        time.Time
	timer        *time.Timer
}

// Begin adds a task, such as "building ./solver".
func (b *Board) Begin(what string) *Task {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &Task{board: b, what: what, start: time.Now()}
	b.tasks = append(b.tasks, t)
	t.timer = time.AfterFunc(delay, t.draw)
	return t
}

// Print writes whole lines in the board's place. It comes back below them.
func (b *Board) Print(lines string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line.Clear()
	fmt.Fprint(b.line.file, lines)
}

func (t *Task) draw() {
	b := t.board
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.tasks, t)
	if i == 0 {
		text := fmt.Sprintf("%v  %s%s", time.Since(t.start).Round(time.Second), t.what, t.detail)
		if len(b.tasks) > 1 {
			text += fmt.Sprintf(" (and %d more)", len(b.tasks)-1)
		}
		b.line.Show(text)
	}
	if i >= 0 {
		t.timer.Reset(refresh)
	}
}

// Update says how far the task has come.
func (t *Task) Update(format string, args ...any) {
	t.board.mu.Lock()
	defer t.board.mu.Unlock()
	t.detail = ": " + fmt.Sprintf(format, args...)
}

// Copied is Update for a task that moves bytes.
func (t *Task) Copied(done, total int64) {
	t.Update("%.1f of %.1f MiB", float64(done)/(1<<20), float64(total)/(1<<20))
}

// End removes the task. Repeats are harmless.
func (t *Task) End() {
	b := t.board
	b.mu.Lock()
	defer b.mu.Unlock()
	t.timer.Stop()
	b.tasks = slices.DeleteFunc(b.tasks, func(other *Task) bool { return other == t })
	if len(b.tasks) == 0 {
		b.line.Clear()
	}
}
