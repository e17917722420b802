#!/usr/bin/env python
from hitl_console.cli.main import main

if __name__ == "__main__":
    main()
