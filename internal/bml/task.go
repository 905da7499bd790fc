package bml

import "slices"

// A Task is work of several steps, such as a collective, that polling advances as it does the transports.
type Task interface {
	// Advance does a bounded amount of what can be done now. It reports whether that was anything, and whether it wants
	// further calls. Like a handler it may send, and must not wait.
	Advance() (moved, more bool)
	// Arm prepares for sleep, and reports false if Advance has work. Otherwise whatever gives it work must come through a
	// transport, or wake the engine.
	Arm() bool
}

// AddTask has t advanced until it wants no more. The caller must then wait, or have the engine watch.
func (proc *Process) AddTask(t Task) { proc.tasks = append(proc.tasks, t) }

// WakeTasks says that a task may have work. Outside a poll, nothing else would end the engine's sleep.
func (proc *Process) WakeTasks() {
	if proc.armed && len(proc.tasks) > 0 {
		proc.Engine.Wake()
	}
}

func (proc *Process) advanceTasks() (count int) {
	for i := 0; i < len(proc.tasks); {
		moved, more := proc.tasks[i].Advance()
		if moved {
			count++
		}
		if more {
			i++
			continue
		}
		last := len(proc.tasks) - 1
		proc.tasks[i], proc.tasks[last] = proc.tasks[last], nil
		proc.tasks = proc.tasks[:last]
	}
	return count
}

func (proc *Process) armTasks() bool {
	return !slices.ContainsFunc(proc.tasks, func(t Task) bool { return !t.Arm() })
}
