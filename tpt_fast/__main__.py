from tpt_fast.cli import main

main(prog_name="tpt-fast")
