# Starter rules for coding agents. Apply them with:
#
#     hitl-client hook rules | hitl-console rules apply -
#
# A call that none of them matches goes to a person. The hook says in context.paths what each path leads to:
#
#     file, folder   inside the project, and not hidden
#     plain_folder   a folder with no hidden file and no link in it
#     rg_folder      a folder in which rg skips every hidden file
#     hook           a file that a host's or git's settings name, or the agent's instructions
#     hidden, outside, program, other   never allowed here
rules:
  - &commands
    name: "Claude Code: commands that only read"
    effect: allow
    agent: claude-code
    tool: Bash
    condition: |-
      has(context.project) && has(context.paths) && "." in context.paths
      && context.paths["."].kind.endsWith("folder") && !has(context.terminal)
      && args.all(k, k in ["command", "description", "timeout", "cwd", "working_directory"]
        || k in ["run_in_background", "dangerouslyDisableSandbox"] && args[k] == false)
      // The deny rule reads these.
      && !args.command.matches(r"\bgit\b(?s:.*)\bpush\b")
      && commands(args.command).all(c, c == ["cd", context.cwd] && !has(args.cwd) && !has(args.working_directory)
        || (c[0] != "git" || has(context.git) && size(c) > 1 && size(c.filter(w, w in ["git", c[1]])) == 2
          // git expands wildcards itself.
          && !c.exists(w, w.matches(r"[*?\[\\]|^:")))
        // With each path replaced by its kind, as in "head -5 <file>", the command has one of these forms.
        && [c.map(w, w in context.paths && !w.startsWith("-")
          && (context.paths[w].kind == "program" || w != c[0] && [c[0], w] != ["git", c[1]])
          ? "<" + context.paths[w].kind + ">" : w.replace(" ", "_").replace("<", "_")).join(" ")].all(line, [
        "pwd|true|echo( [^ ]*)*",
        "ls( -[1AFRSadhlprt]+)*( PATH)*",
        "(cat( -[Abns]+)*|nl( -ba)?|wc( -[clmw]+)*|(head|tail)( -[cn] ?[+]?NUM| -NUM)?)( FILE)*",
        "sed -n NUM(,(NUM|[$]))?p(;NUM(,NUM)?p)*( FILE)*",
        "(sort( -[Vfhnru]+| -k ?NUM(,NUM)?)*|cut( -d ?[,:;_/=.]| -[cf] ?[0-9,-]+)+)( FILE)*",
        "uniq( -[cdiu]+)*( FILE)?",
        "tr( -[ds])? TEXT( TEXT)?",
        "diff( -[quw]+)* FILE FILE",
        "(du( -[achks]+| -d ?NUM)*|stat)( PATH)*",
        "tree( -[ad]| -L NUM| -I TEXT)*( PATH)*",
        "find( PATH)+( -(i?name|i?path) TEXT| -type [dfl]| -(max|min)depth NUM| -(not|o|a|prune|print|empty)| [!()])*",
        "grep(GREP| -[EFHILchilnorsvwx]+)* TEXT(GREP)*( FILE| <plain_folder>)+(GREP)*",
        "grep(GREP)* TEXT(GREP)*",
        "rg(RG| -[gt] TEXT| --(glob|type)[ =]TEXT)* TEXT( FILE| <plain_folder>)+(RG| -[gt] TEXT| --(glob|type)[ =]TEXT)*",
        "rg(RG)* TEXT(RG)*( FILE| <(plain|rg)_folder>)+(RG)*",
        // With no path, rg searches the working folder.
        context.paths["."].kind == "folder" ? "true" : "rg(RG)* TEXT(RG)*",
        "rg --files( --hidden| (-g|--glob|-t) TEXT| PATH)*",
        "git status( -[bs]+| --(short|branch|porcelain))*( --)?( PATH)*",
        "git (branch( -[arv]+| --show-current)*|rev-parse( --(abbrev-ref|short|show-toplevel))*( REV)?)",
        "git (ls-files( PATH)*|blame( -L ?NUM,NUM)? FILE)",
        // These show no file's text, or only that of the files named.
        "git log(LOG| STAT| REV)*( --)?( PATH)*",
        "git (diff( --(cached|staged)| REV)* STAT( --(cached|staged)| REV)*|show( --oneline)? STAT( TIP)?)( --)?( PATH)*",
        "git (diff( --(cached|staged)| TIP)*|log(LOG| -p| REV)*|show( TIP)?)( --)?( FILE)+",
        has(context.git) && has(context.git.only_visible_changes) && context.git.only_visible_changes
          ? "git diff( --(cached|staged))?( HEAD)?( --)?( PATH)*" : "true"
        ].exists(form, form.contains(c[0]) && line.matches("^(" + form
          .replace("GREP", " -[EFHILchilnoqsvwx]+| -[ABCm] ?NUM| --(include|exclude|exclude-dir)=TEXT")
          .replace("RG", " -[FHINScilnosvwx]+| -[ABCm] ?NUM| --(no-heading|line-number)| (-g |--glob[ =])![^ ]+")
          .replace("LOG", " --(oneline|graph|decorate|all|no-merges)| -(n ?)?NUM| --(format|pretty|since|author)=[^ G]+")
          .replace("STAT", "--(stat|shortstat|numstat|name-only|name-status)")
          // Not any name: a hash could be that of a hidden file's text.
          .replace("TIP", "(HEAD|(origin/)?(main|master))([~^][0-9]*)*")
          .replace("REV", r"\w[\w~^-]*((/|\.{1,3})\w[\w~^-]*)*")
          .replace("PATH", r"(FILE|<\w*folder>)").replace("FILE", "<(file|hook)>")
          .replace("TEXT", "[^ -][^ ]*").replace("NUM", "[0-9]+") + ")$"))))
  - {<<: *commands, name: "Codex: commands that only read", agent: codex}
  - {<<: *commands, name: "Cursor: commands that only read", agent: cursor, tool: Shell}

  - &push
    name: "Claude Code: no forced push"
    effect: deny
    agent: claude-code
    tool: Bash
    feedback: Do not force a push. Push a new branch instead.
    condition: |-
      has(args.command) && args.command.matches(r"\bgit\b(?s:.*)\bpush\b") && (
        // This much is clear even if a variable follows.
        args.command.matches(r"^git push( \w[\w./-]*)* (-f|--force|--force-with-lease)( |$)")
        || commands(args.command).exists(c, c.map(w, w.replace(" ", "_")).join(" ").matches(
          r"^((sudo|env|command|exec|nohup|timeout)( -\S+| \S+=\S*| [0-9]\S*)* )*(\S*/)?git"
          + r"( (-C|-c|--git-dir|--work-tree) \S+| -\S+)* push( \S+)*"
          + r" (-[46dnquv]*f\S*|--force|--force-w\S*|--m(i|ir|irr|irro|irror)?|\+\S+)( |$)")))
  - {<<: *push, name: "Claude Code: no forced push in Monitor", tool: Monitor}
  - {<<: *push, name: "Codex: no forced push", agent: codex}
  - {<<: *push, name: "Cursor: no forced push", agent: cursor, tool: Shell}

  - &read
    name: "Claude Code: reading the project's files"
    effect: allow
    agent: claude-code
    tool: Read
    condition: |-
      has(context.project) && has(context.paths) && (has(args.file_path) || has(args.path))
      && args.all(k, k in ["offset", "limit", "pages", "allow_large", "detail"]
        || k in ["file_path", "path"] && args[k] in context.paths && context.paths[args[k]].kind in ["file", "hook"])
  - {<<: *read, name: "Codex: viewing the project's images", agent: codex, tool: view_image}
  - {<<: *read, name: "Cursor: reading the project's files", agent: cursor}

  # These tools search hidden files too.
  - &search
    name: "Claude Code: searching where nothing is hidden"
    effect: allow
    agent: claude-code
    tool: Grep
    condition: |-
      has(context.project) && has(context.paths)
      && args.all(k, k in ["pattern", "path", "glob", "type", "output_mode", "-A", "-B", "-C", "context",
        "-n", "-i", "-o", "head_limit", "offset", "multiline"])
      && [has(args.path) ? args.path : "."].all(path,
        path in context.paths && context.paths[path].kind in ["file", "hook", "plain_folder"])
  - {<<: *search, name: "Cursor: searching where nothing is hidden", agent: cursor}

  - name: "Claude Code: listing the project's files"
    effect: allow
    agent: claude-code
    tool: Glob
    condition: |-
      has(context.project) && has(context.paths) && args.all(k, k in ["pattern", "path"])
      && args.pattern.matches(r"^[\w*][\w*?.,{}/-]*$") && !args.pattern.contains("..")
      && [has(args.path) ? args.path : "."].all(path, path in context.paths && context.paths[path].kind == "folder")

  # With these, never allow a command that runs the project's code, such as its tests.
  - &edit
    name: "Claude Code: edits inside the project"
    effect: allow
    agent: claude-code
    tool: Edit
    condition: |-
      has(context.project) && has(context.paths) && (has(args.file_path) || has(args.path))
      && args.all(k, k in ["content", "contents", "old_string", "new_string", "replace_all"]
        || k in ["file_path", "path"] && args[k] in context.paths && context.paths[args[k]].kind == "file"
        && context.paths[args[k]].real.startsWith(context.project + "/"))
  - {<<: *edit, name: "Claude Code: writing inside the project", tool: Write}
  - {<<: *edit, name: "Cursor: edits inside the project", agent: cursor, tool: StrReplace}
  - {<<: *edit, name: "Cursor: writing inside the project", agent: cursor, tool: Write}

  - name: "Codex: edits inside the project"
    effect: allow
    agent: codex
    tool: apply_patch
    condition: |-
      has(context.project) && has(context.paths) && args.all(k, k == "command")
      && args.command.startsWith("*** Begin Patch\n")
      // Each heading adds or updates a file. None deletes or moves one.
      && args.command.split("***").map(part, part.split("\n", 2)[0]).all(heading,
        heading in ["", " Begin Patch", " End Patch", " End of File"]
        || context.paths.exists(path, heading in [" Add File: " + path, " Update File: " + path]
          && context.paths[path].kind == "file" && context.paths[path].real.startsWith(context.project + "/")))
