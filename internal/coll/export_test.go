package coll

// SetTeams has the group form the given number of teams, whatever its layout.
func (g *Group) SetTeams(count int) { g.formed = newTeams(len(g.Members), g.Rank, count) }

// SetMultiHost has the group act as if its members were on several hosts.
func (g *Group) SetMultiHost() { g.teams().multiHost = true }

var TeamCount = teamCount

const WidePiece = widePiece
