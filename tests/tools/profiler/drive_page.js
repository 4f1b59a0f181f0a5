// Uses the page as a reader would, and leaves what it saw in the document for the test.
{
  const seen = [];
  const launches = document.getElementById("launch");
  for (let index = 0; index < launches.length; index++) {
    launches.selectedIndex = index;
    launches.dispatchEvent(new Event("change"));
    const main = document.querySelector("main:not([hidden])");
    const canvas = main.querySelector("canvas");
    const launch = { title: main.querySelector("h1").textContent, tips: {}, pictures: {}, hottest: {} };

    for (const button of main.querySelectorAll("[data-counter]")) {
      button.click();
      const box = canvas.getBoundingClientRect();
      // Of the map's bottom right corner, the cell with the highest count.
      const tips = [20, 21].map((rise) => {
        canvas.dispatchEvent(new MouseEvent("mousemove", { clientX: box.right - 1, clientY: box.bottom - rise }));
        return document.getElementById("tip").textContent;
      });
      launch.tips[button.dataset.counter] = tips.sort().at(-1);
      launch.pictures[button.dataset.counter] = canvas.toDataURL().length;
      main.querySelector(".bars div")?.dispatchEvent(new MouseEvent("mousemove"));
    }
    for (const button of main.querySelectorAll("[data-column]")) {
      button.click();
      const rows = [...main.querySelectorAll(".source tr[data-line]")];
      const hottest = rows.find((row) => row.style.getPropertyValue("--share") > 0.99);
      launch.hottest[button.dataset.column] = hottest?.querySelector(".code").textContent.trim();
    }
    main.querySelector(".place")?.click();
    launch.sought = main.querySelector(".sought .code")?.textContent.trim();
    launch.source = [...main.querySelectorAll(".code")].map((cell) => cell.textContent.trim());
    seen.push(launch);
  }
  document.body.replaceChildren(Object.assign(document.createElement("output"), { textContent: JSON.stringify(seen) }));
}
